package rabbitmq_test

import (
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

func TestMigrate_RejectsWrongExchange(t *testing.T) {
	t.Parallel()
	// The fixture deletes an exchange with the suffix .new, which a single routing key leaves unused.
	newFixture := func(t *testing.T) *fixture {
		t.Parallel()
		f := rabbittest.NewOnSharedBroker(t)
		f.Env["RABBITMQ_EXCHANGE"], f.Env["RABBITMQ_ROUTING_KEYS"] = f.Name+".new", "#"
		f.DeclareQueue(f.OldQueue, nil)
		f.SendMessages(newUpsert(1, "tent"))
		return f
	}
	expectConfigError := func(f *fixture, cause string) {
		for _, dryRun := range []string{"--dry-run=true", "--dry-run=false"} {
			stdout, stderr, code := f.Run("rabbitmq", "migrate", "--from", f.OldQueue, dryRun)
			Equal(f.T, "exit code and output", fmt.Sprint(code, stdout), "2")
			AssertContains(f.T, stderr, cause)
		}
		f.SendMessages(newUpsert(2, "still routed"))
		f.WaitForQueue(f.OldQueue, 2, 0)
	}
	t.Run("Default", func(t *testing.T) {
		f := newFixture(t)
		f.Env["RABBITMQ_EXCHANGE"] = ""
		expectConfigError(f, "does not use the default of RABBITMQ_EXCHANGE")
	})
	t.Run("Missing", func(t *testing.T) {
		f := newFixture(t)
		expectConfigError(f, "does not exist")
		Equal(t, "the new queue's depth", f.InspectQueue(f.Queue).Messages, -1)
	})
	t.Run("CreatedByTheIngester", func(t *testing.T) {
		f := newFixture(t)
		port, err := devserver.FindFreePort()
		Must(t, err)
		const token = "a-token-for-this-test"
		addr := fmt.Sprint("127.0.0.1:", port)
		relay := startConsuming(f, f.WithEnv(Env{"RABBITMQ_MIGRATE_FROM": f.OldQueue, "HTTP_ADDR": addr, "RABBITMQ_MIGRATE_TOKEN": token}), "ingest")
		waitForLog(t, relay, "the migration stopped")

		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+addr+"/rabbitmq/migrate?from="+f.OldQueue, nil)
		Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		Must(t, err)
		defer response.Body.Close()
		Equal(t, "HTTP status", response.StatusCode, http.StatusConflict)
		expectConfigError(f, "an ingester created it")

		movedPublisher := rabbittest.Publisher{URLs: f.Publisher.URLs, Exchange: f.Env["RABBITMQ_EXCHANGE"]}
		defer movedPublisher.Close()
		Must(t, movedPublisher.Publish(t.Context(), newUpsertWithID(3, "moved")))
		f.WaitForStored([]string{"moved"})
		result, _, code := runMigration(f)
		Equal(t, "result once publishers use the exchange", fmt.Sprint(code, result.Deleted), "0 true")
	})
}

func TestMigrate_FromQuorumQueue(t *testing.T) {
	t.Parallel()
	f := rabbittest.NewOnSharedBroker(t)
	f.DeclareQueue(f.OldQueue, amqp.Table{"x-queue-type": "quorum"})
	f.SendMessages(buildEntityMessages(1, "A", "B", "A")...)
	result, _, code := runMigration(f)
	Equal(t, "result", fmt.Sprint(code, result.Drained.Total(), result.Deleted), "0 3 true")
	Equal(t, "the old queue's depth", f.InspectQueue(f.OldQueue).Messages, -1)
	expectCurrent(f, 1, "A")
}
