package outbox_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
	"uuid"

	"golang.org/x/sync/errgroup"

	"indexrelay/internal/postgres"
	"indexrelay/migrations"
	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

func TestPruneEvents_ConcurrentCallsRemoveOnlyExpiredEvents(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	unversioned := newUpsert(0, 0) // it is not current, but could become so
	unversioned.Version, unversioned.UpdatedAt = nil, &baseTime
	_, err := outbox.Append(t.Context(), q.DB, []*outbox.Event{unversioned, newDelete(100, 1)}, []outbox.Rejection{{ID: uuid.New(), Reason: "invalid"}})
	Must(t, err)
	for version := range int64(4) {
		q.append(newUpserts(100, version+1)...)
	}
	Exec(t, q.pool, `UPDATE relay.superseded SET since = now() - interval '1 year';
		UPDATE relay.events SET received_at = now() - interval '1 year'; UPDATE relay.rejected SET received_at = now() - interval '1 year'`)
	q.append(newUpsert(1, 5)) // its predecessor is old, but was current until now

	var pruners errgroup.Group
	for range 4 {
		pruners.Go(func() error {
			for {
				pruned, err := outbox.PruneEvents(t.Context(), q.DB, time.Hour, 7)
				if pruned > 7 {
					return fmt.Errorf("a batch of 7 took %d", pruned)
				} else if pruned == 0 {
					return err
				}
			}
		})
	}
	Must(t, pruners.Wait())
	Equal(t, "events left, by version", Query[string](t, q.pool, `SELECT string_agg(concat(version, ':', count), ' ')
		FROM (SELECT version, count(*) FROM relay.events GROUP BY 1 ORDER BY 1) v`), "1:1 4:100 5:1 :1")
	Equal(t, "rejections", Query[int](t, q.pool, "SELECT count(*) FROM relay.rejected"), 1)
}

// runCycle changes every product, delivers it to sink "a" and prunes.
func (q fixture) runCycle(products int, version int64) {
	q.t.Helper()
	q.append(newUpserts(products, version)...)
	claim := q.claim(products)
	Equal(q.t, "rows claimed", len(claim.Rows), products)
	q.settle(claim, deliveredSettlement)
	_, err := outbox.PruneEvents(q.t.Context(), q.DB, 0, 10*products)
	Must(q.t, err)
}

func TestVacuumBlockers_ListLongTransaction(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	report := q.beginTransaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL application_name = 'nightly report'; SELECT FROM relay.sinks")
	for version := range int64(10) {
		q.runCycle(50, version)
	}
	Equal(t, "payload", string(q.read(ID(49))[0].Document), `{"v":9}`)
	const blocker = "SELECT coalesce(max(concat_ws(' ', kind, name, owner)), '') FROM relay.vacuum_blockers WHERE transactions_behind >= 30 AND owner LIKE '%nightly%'"
	Equal(t, "blocker", Query[string](t, q.pool, blocker), fmt.Sprint("transaction ", report.Conn().PgConn().PID(), " postgres nightly report"))
	Must(t, report.Rollback(t.Context()))
	Equal(t, "blocker afterwards", Query[string](t, q.pool, blocker), "")
}

// Autovacuum runs on the tables' own settings, and only looks more often. The queue's cost is
// counted in pages touched, which a busy machine does not change.
func TestQueue_SizeAndCostAreBoundedUnderSustainedUpdates(t *testing.T) {
	t.Parallel()
	const products, cyclesInRound, rounds = 750, 4, 7
	server := devserver.Postgres.With(map[string]string{"autovacuum_naptime": "1s", "shared_buffers": "64MB", "fsync": "off"})
	servers, err := devserver.Up(t.Context(), devserver.Config{Dir: t.TempDir(), Servers: []devserver.Kind{server}})
	Must(t, err)
	t.Cleanup(func() { Must(t, servers.Down(context.Background())) })
	db, err := postgres.Open(servers.URL(server) + "&pool_max_conns=1") // whose statistics can be flushed
	Must(t, err)
	defer db.Close()
	q := fixture{DB: db, t: t, pool: db.Pool()}
	Must(t, migrations.Apply(t.Context(), q.pool))
	Must(t, q.addSink("a"))

	var bytes, indexBytes, pages [rounds]int
	var history strings.Builder
	for round := range rounds {
		Exec(t, q.pool, "SELECT pg_stat_reset_single_table_counters(indexrelid) FROM pg_index WHERE indrelid = 'relay.outbox'::regclass")
		for i := range cyclesInRound {
			q.runCycle(products, int64(round*cyclesInRound+i))
		}
		Exec(t, q.pool, "SELECT pg_stat_force_next_flush()")
		pages[round] = Query[int](t, q.pool, "SELECT idx_blks_hit + idx_blks_read FROM pg_statio_user_indexes WHERE indexrelname = 'outbox_due'")
		testenv.WaitUntil(t, "autovacuum has caught up", func() bool {
			return Query[bool](t, q.pool, `SELECT bool_and(n_dead_tup <= CASE relname WHEN 'outbox' THEN 2100 ELSE 100 END)
				FROM pg_stat_user_tables WHERE schemaname = 'relay'`)
		})
		bytes[round] = Query[int](t, q.pool, "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables WHERE schemaname = 'relay'")
		indexBytes[round] = Query[int](t, q.pool, "SELECT pg_relation_size('relay.outbox_due')")
		fmt.Fprintf(&history, "\nround %d: %d bytes, %d pages", round, bytes[round], pages[round])
	}
	t.Log(history.String())
	// With no vacuum, both sizes would about double from the third round to the last.
	Equal(t, "the queue's index is bounded", indexBytes[rounds-1] < indexBytes[2]*3/2, true)
	Equal(t, "size is bounded", bytes[rounds-1] < bytes[2]*3/2, true)
	Equal(t, "cost is bounded", pages[rounds-1] < pages[2]*3/2, true)
}
