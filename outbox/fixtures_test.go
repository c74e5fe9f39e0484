package outbox_test

import (
	"context"
	"fmt"
	"testing"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// fixture is a database with the sinks "a" and "b". Its methods act on "a".
type fixture struct {
	*postgres.DB
	t    *testing.T
	pool *pgxpool.Pool
	url  string
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	db, url := NewDatabase(t)
	q := fixture{db, t, db.Pool(), url}
	Must(t, q.addSink("a"))
	Must(t, q.addSink("b"))
	return q
}

func (q fixture) addSink(name string) error {
	_, err := registry.RegisterSink(q.t.Context(), q.DB, registry.SinkSpec{Name: name})
	for more := true; more && err == nil; {
		more, err = outbox.QueueBackfill(q.t.Context(), q.DB, name, 1000)
	}
	return err
}

// newUpsert is a new message about product number n, whose document names its version.
func newUpsert(n int, version int64) *outbox.Event {
	return &outbox.Event{
		ID: uuid.New(), ProductID: ID(n), Version: &version, Document: fmt.Appendf(nil, `{"v":%d}`, version),
		Origin: outbox.Origin{Source: "test", MessageID: fmt.Sprint(n, "/", version), SourceTime: time.Now()},
	}
}

func newDelete(n int, version int64) *outbox.Event {
	event := newUpsert(n, version)
	event.Deleted = true
	return event
}

func newUpserts(products int, version int64) []*outbox.Event {
	events := make([]*outbox.Event, products)
	for n := range events {
		events[n] = newUpsert(n, version)
	}
	return events
}

func (q fixture) append(events ...*outbox.Event) []outbox.AppendOutcome {
	q.t.Helper()
	outcomes, err := outbox.Append(q.t.Context(), q.DB, events, nil)
	Must(q.t, err)
	return outcomes
}

// startAppend appends in a goroutine and sends its error.
func (q fixture) startAppend(events ...*outbox.Event) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := outbox.Append(q.t.Context(), q.DB, events, nil)
		done <- err
	}()
	return done
}

func (q fixture) claim(limit int) outbox.Claim {
	q.t.Helper()
	_, err := outbox.ApplyDeferred(q.t.Context(), q.DB, "a", limit)
	Must(q.t, err)
	claim, err := outbox.ClaimRows(q.t.Context(), q.DB, outbox.ClaimRequest{Sink: "a", Limit: limit, Lease: time.Hour})
	Must(q.t, err)
	return claim
}

var (
	deliveredSettlement = outbox.Settlement{Status: outbox.StatusDelivered, DueIn: outbox.NeverDue, SentUpsert: true}
	retrySettlement     = outbox.Settlement{Status: outbox.StatusPending, DueIn: time.Hour, Attempts: 3, Error: "unclear", SentUpsert: true}
	deadSettlement      = outbox.Settlement{Status: outbox.StatusDead, Attempts: 1, Error: "refused", SentUpsert: true}
)

// settle gives every row of a claim one outcome, and returns the number of locked rows.
func (q fixture) settle(claim outbox.Claim, outcome outbox.Settlement) int {
	q.t.Helper()
	var settlements []outbox.Settlement
	for _, row := range claim.Rows {
		outcome.ProductID = row.ProductID
		settlements = append(settlements, outcome)
	}
	locked, err := outbox.SettleRows(q.t.Context(), q.DB, claim.Sink, claim.Fence, settlements)
	Must(q.t, err)
	return len(locked)
}

func (q fixture) read(productIDs ...string) []outbox.Item {
	q.t.Helper()
	items, err := outbox.ReadItems(q.t.Context(), q.DB, outbox.ReadRequest{ProductIDs: productIDs, Buffer: make([]byte, 1<<20)})
	Must(q.t, err)
	return items
}

func (q fixture) expireLeases() {
	Exec(q.t, q.pool, "UPDATE relay.outbox SET leased_until = now() - interval '1 second' WHERE leased_until > now()")
}

// expectRow compares "status attempts last_error".
func (q fixture) expectRow(n int, expected string) {
	q.t.Helper()
	Equal(q.t, fmt.Sprint("row ", n), Query[string](q.t, q.pool,
		"SELECT concat_ws(' ', status, attempts, last_error) FROM relay.outbox WHERE sink = 'a' AND product_id = $1", ID(n)), expected)
}

// beginTransaction leaves a statement's transaction open, as an operator might.
func (q fixture) beginTransaction(statement string) pgx.Tx {
	q.t.Helper()
	tx, err := q.pool.Begin(q.t.Context())
	Must(q.t, err)
	q.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(q.t.Context(), statement)
	Must(q.t, err)
	return tx
}

func (q fixture) countLockWaiters() int {
	return Query[int](q.t, q.pool, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
}

// blockAppend starts an append, and blocks it just before its commit until finish is called.
func (q fixture) blockAppend(events ...*outbox.Event) (finish func()) {
	q.t.Helper()
	Exec(q.t, q.pool, `
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON relay.events INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()`)
	blocker := q.beginTransaction("SELECT pg_advisory_xact_lock(1)")
	done := q.startAppend(events...)
	testenv.WaitUntil(q.t, "the append reaches its commit", func() bool { return q.countLockWaiters() == 1 })
	return func() {
		Must(q.t, blocker.Rollback(q.t.Context()))
		Must(q.t, <-done)
	}
}
