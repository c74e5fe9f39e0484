package inbox_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	. "indexrelay/tests/relaytest"
)

// newFixtureWithoutBroker returns a fixture whose ingesters have only relay.enqueue.
func newFixtureWithoutBroker(t *testing.T) *Fixture {
	t.Parallel()
	r := New(t)
	r.Env = r.WithEnv(Env{"GCP_PROJECT_ID": "", "PUBSUB_SUBSCRIPTION_ID": ""})
	return r
}

func enqueueInTransaction(r *Fixture, product Product) pgx.Tx {
	tx, err := r.DB.Begin(r.T.Context())
	Must(r.T, err)
	r.T.Cleanup(func() { _ = tx.Rollback(r.T.Context()) })
	_, err = tx.Exec(r.T.Context(), "SELECT relay.enqueue($1)", string(product.JSON()))
	Must(r.T, err)
	return tx
}

func TestEnqueue_EventExistsOnlyIfTransactionCommits(t *testing.T) {
	r := newFixtureWithoutBroker(t)
	relay := r.Start("run")
	slow, stale, undone := enqueueInTransaction(r, Upsert(1, 0, "slow")), enqueueInTransaction(r, Upsert(2, 0, "earlier")), enqueueInTransaction(r, Upsert(3, 0, "undone"))
	Must(t, enqueueInTransaction(r, Upsert(2, 0, "later")).Commit(t.Context()))
	r.WaitForCondition("SELECT count(*) = 1 FROM relay.events")

	Must(t, undone.Rollback(t.Context()))
	Must(t, stale.Commit(t.Context()))
	Must(t, slow.Commit(t.Context()))
	r.WaitForCondition("NOT EXISTS (TABLE relay.inbox)")
	r.WaitForDrain()
	r.ExpectName(1, "slow")
	r.ExpectName(2, "later")
	r.ExpectName(3, Absent)
	Equal(t, "the log says that there is no broker", strings.Contains(relay.Log(), "no broker is configured"), true)
}

func TestEnqueue_AcceptsTextAndJSONWithoutValidation(t *testing.T) {
	r := newFixtureWithoutBroker(t)
	r.Start("ingest")
	for n, kind := range []string{"text", "json", "jsonb"} {
		id := Query[string](t, r.DB, "SELECT relay.enqueue($1::text::"+kind+")::text", string(Upsert(n, 0, kind).JSON()))
		r.WaitForCondition("EXISTS (SELECT FROM relay.events WHERE source = 'sql' AND message_id = $1 AND product_id = $2)", id, ID(n))
	}
	id := Query[string](t, r.DB, "SELECT relay.enqueue('{}')::text")
	r.WaitForCondition("SELECT reason = 'product_id: missing' FROM relay.rejected WHERE message_id = $1", id)

	for argument, problem := range map[string]string{"NULL": "is null", "repeat('x', 16777217)": "larger than the limit"} {
		if _, err := r.DB.Exec(t.Context(), "SELECT relay.enqueue("+argument+")"); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("enqueue(%s): %v", argument, err)
		}
	}
}

func TestInbox_KilledIngesterLosesNothing(t *testing.T) {
	r := newFixtureWithoutBroker(t)
	const events = 2500
	Exec(t, r.DB, `SELECT relay.enqueue(json_build_object('product_id', md5(n::text), 'op', 'delete')) FROM generate_series(1, $1) n`, events)
	// The first ingester takes events, cannot commit them, and is killed.
	block, err := r.DB.Begin(t.Context())
	Must(t, err)
	defer func() { _ = block.Rollback(t.Context()) }()
	_, err = block.Exec(t.Context(), "LOCK relay.events")
	Must(t, err)
	first := r.Start("ingest")
	r.WaitForCondition("EXISTS (SELECT FROM relay.inbox WHERE leased_until > now())")
	first.Kill()
	Must(t, block.Rollback(t.Context()))
	Equal(t, "events still in the inbox", Query[int](t, r.DB, "SELECT count(*) FROM relay.inbox"), events)

	Exec(t, r.DB, "UPDATE relay.inbox SET leased_until = now()")
	r.Start("ingest")
	r.Start("ingest")
	r.WaitForCondition("NOT EXISTS (TABLE relay.inbox)")
	Equal(t, "events stored", Query[int](t, r.DB, "SELECT count(*) FROM relay.events"), events)
}
