package outbox_test

import (
	"fmt"
	"testing"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
)

func TestPreparedPlans_UseIndexesAfterTablesGrow(t *testing.T) {
	t.Parallel()
	for _, statistics := range []string{"SELECT", "ANALYZE", "VACUUM ANALYZE"} {
		db, err := postgres.Open(newFixture(t).url + "&pool_max_conns=1")
		Must(t, err)
		t.Cleanup(db.Close)
		q := fixture{DB: db, t: t, pool: db.Pool()}
		deliver := func(outcome outbox.Settlement, events ...*outbox.Event) {
			q.append(events...)
			claim, err := outbox.ClaimRows(t.Context(), q.DB, outbox.ClaimRequest{Sink: "a", Limit: len(events)})
			Must(t, err)
			q.read(events[0].ProductID)
			q.settle(claim, outcome)
		}
		everyStatement := func(version int64) {
			deliver(deliveredSettlement, newUpsert(0, version), newUpsert(1, version))
			deliver(deadSettlement, newUpsert(0, version+1), newUpsert(1, version+1))
		}
		q.append(newUpsert(0, 0))
		Exec(t, q.pool, statistics)
		everyStatement(1)
		deliver(deliveredSettlement, newUpserts(3000, 3)...)

		rowsRead := func() int {
			Exec(t, q.pool, "SELECT pg_stat_force_next_flush()")
			return Query[int](t, q.pool, "SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_user_tables")
		}
		before := rowsRead()
		everyStatement(6)
		read := rowsRead() - before
		Equal(t, fmt.Sprint("after ", statistics, ", the ", read, " rows read are few"), read < 300, true)
		Equal(t, "the claim is prepared", Query[int](t, q.pool,
			"SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE '%WITH open AS%' AND generic_plans > 1"), 1)
	}
}

func TestPool_DiscardsConnectionWithOutdatedPlans(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1))
	Equal(t, "rows claimed", len(q.claim(1).Rows), 1)
	q.expireLeases()
	Exec(t, q.pool, "DROP VIEW relay.deliveries, relay.dead_rows; ALTER TABLE relay.outbox ALTER attempts TYPE smallint")
	for range q.pool.Stat().TotalConns() { // each may fail once
		_, _ = outbox.ClaimRows(t.Context(), q.DB, outbox.ClaimRequest{Sink: "b", Limit: 1})
	}
	Equal(t, "rows claimed afterwards", len(q.claim(1).Rows), 1)
}
