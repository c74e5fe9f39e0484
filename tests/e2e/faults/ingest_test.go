package faults

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/jackc/pgx/v5/pgxpool"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

func TestPubSub_SubscriptionKinds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		outstanding, orderingKey string
		exactlyOnce              bool
	}{
		"OutstandingLimitBelowBatchSize": {outstanding: "3"},
		"OrderingKeys":                   {orderingKey: "one key"},
		"ExactlyOnce":                    {exactlyOnce: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := New(t, func(s *pubsubpb.Subscription) {
				s.EnableMessageOrdering, s.EnableExactlyOnceDelivery = c.orderingKey != "", c.exactlyOnce
			})
			f.Env["PUBSUB_MAX_OUTSTANDING"] = c.outstanding
			messages := make([]*pubsub.Message, 200)
			for i := range messages {
				messages[i] = &pubsub.Message{Data: Upsert(1, 0, fmt.Sprint("step ", i)).JSON(), OrderingKey: c.orderingKey}
			}
			f.Start("ingest")
			f.WaitForStored(f.Topic.PublishMessages(t, messages...))
			if c.orderingKey != "" {
				Equal(t, "current event", readCurrentName(f, 1), "step 199")
				commits := Query[int](t, f.DB, "SELECT count(DISTINCT received_at) FROM relay.events")
				Equal(t, fmt.Sprint("messages of one key share commits (", commits, ")"), commits < len(messages), true)
			}
		})
	}
}

func TestPubSub_DeadLetteredMessageDoesNotOverwriteNewerEvent(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("ingest")
	f.Publish(Upsert(1, 0, "newer"))
	old := &pubsub.Message{Data: Upsert(1, 0, "old").JSON(), Attributes: map[string]string{
		"CloudPubSubDeadLetterSourceTopicPublishTime": "2024-05-01T12:00:00.123+00:00",
	}}
	f.WaitForStored(f.Topic.PublishMessages(t, old))
	Equal(t, "current event", readCurrentName(f, 1), "newer")
}

func TestIngest_InvalidBytesAffectOnlyTheirMessage(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	var bodies [][]byte
	for n, text := range []string{`\u0000`, "\x00", `\ud800`, "\xff", "fine"} {
		bodies = append(bodies, bytes.ReplaceAll(Upsert(n, 0, "@").JSON(), []byte("@"), []byte(text)))
	}
	f.PublishRaw(bodies...)
	f.WaitForDrain()
	for n, name := range []string{"\x00", Absent, Absent, Absent, "fine"} {
		f.ExpectName(n, name)
	}
	Equal(t, "rejected with their bytes and a reason", Query[int](t, f.DB,
		"SELECT count(*) FROM relay.rejected WHERE body = ANY($1) AND reason LIKE 'product_name: not valid JSON%'", bodies[1:4]), 3)
}

func TestPubSub_NoRedeliveryDuringPostgresOutage(t *testing.T) {
	t.Parallel()
	f := New(t)
	broker, postgres := testenv.StartPubSubProxy(t), f.AddProxy("DATABASE_URL")
	f.Env["PUBSUB_EMULATOR_HOST"] = broker.Addr()
	f.Start("run")
	f.Publish(Upsert(0, 1, "before"))

	postgres.Down()
	var bodies [][]byte
	for _, product := range NewCatalogue(20, 2, "during") {
		bodies = append(bodies, product.JSON())
	}
	ids := f.Topic.Publish(t, bodies...)
	time.Sleep(13 * time.Second) // longer than the broker's ack deadline, whose minimum is 10 s
	postgres.Up()
	f.WaitForStored(ids)
	f.WaitForDrain()
	Equal(t, "deliveries by the broker", broker.Deliveries(), 1+len(ids))
	for n := range bodies {
		f.ExpectName(n, "during")
	}
}

func TestIngest_CommitSurvivesCrashWithSynchronousCommitOff(t *testing.T) {
	t.Parallel()
	postgres := devserver.Postgres.With(map[string]string{"synchronous_commit": "off", "wal_writer_delay": "10s", "shared_buffers": "32MB"})
	servers, err := devserver.Up(t.Context(), devserver.Config{Dir: t.TempDir(), Servers: []devserver.Kind{postgres}})
	Must(t, err)
	t.Cleanup(func() { Must(t, servers.Down(context.Background())) })
	f := New(t)
	f.Env["DATABASE_URL"] = servers.URL(postgres)
	_, stderr, code := f.Run("migrate")
	Equal(t, "exit code of migrate: "+strings.TrimSpace(stderr), code, 0)
	f.DB, err = pgxpool.New(t.Context(), servers.URL(postgres))
	Must(t, err)
	defer f.DB.Close()
	Exec(t, f.DB, "CHECKPOINT")

	ingester := f.Start("ingest")
	f.Publish(NewCatalogue(5, 1, "tent")...)
	ingester.Kill() // so that no redelivery can mask a lost commit
	Must(t, servers.Kill(t.Context(), postgres))
	Must(t, servers.Start(t.Context(), postgres))
	f.DB.Reset()
	Equal(t, "events after the crash", Query[int](t, f.DB, "SELECT count(*) FROM relay.events"), 5)
}
