package admin_test

import (
	"testing"

	"indexrelay/internal/admin"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/report"
	. "indexrelay/tests/relaytest"
)

func TestStatusAndTrace_ReadNoDeliveredRowsOfOtherProducts(t *testing.T) {
	t.Parallel()
	f := New(t)
	const delivered = 20_000
	addDeadRows(f, "qdrant", 1, 10, "refused")
	Exec(t, f.DB, `
		WITH ids AS (SELECT n::text AS id, gen_random_uuid() AS event FROM generate_series(1, $1) n),
		o AS (INSERT INTO relay.outbox (sink, product_id, status, due_at) SELECT 'qdrant', id, 'delivered', NULL FROM ids),
		p AS (INSERT INTO relay.products (product_id, current_event, size, deleted) SELECT id, event, 2, true FROM ids)
		INSERT INTO relay.events (id, product_id, message_id, source, source_time, deleted, document)
		SELECT event, id, 'm' || id, 'test', now(), true, '{}' FROM ids`, delivered)

	expectFewRowsRead(f, delivered/10, func(db *postgres.DB) {
		_, err := admin.ReadStatus(t.Context(), db)
		Must(t, err)
		trace, err := admin.ReadTrace(t.Context(), db, "m77", 10)
		Must(t, err)
		Equal(t, "status in the trace", trace.Products[0].Sinks[0].Status, outbox.StatusDelivered)
	})
}

func TestListByCause_ReadsOnlyTheRequestedPage(t *testing.T) {
	t.Parallel()
	f := New(t)
	const rows = 10_000
	addDeadRows(f, "qdrant", 1, rows, "common")
	addDeadRows(f, "qdrant", rows+1, rows+2, "rare")
	Exec(t, f.DB, `
		INSERT INTO relay.rejected (id, source, message_id, source_time, source_epoch, source_seq, received_at, reason, body)
		SELECT gen_random_uuid(), 'test', n, now(), 0, n, to_timestamp(n), CASE WHEN n <= 3 THEN 'a: rare' ELSE 'a: common' END, ''
		FROM generate_series(1, $1) n`, rows)
	Exec(t, f.DB, "ALTER TABLE relay.rejected ALTER cause SET (n_distinct = 1)") // as when the sample misses the rare one
	expectFewRowsRead(f, rows/10, func(db *postgres.DB) {
		for cause, expected := range map[string]string{"rare": ID(rows+2) + " 1", "common": ID(2) + " 9998"} {
			filter := report.DeadFilter{Sink: "qdrant", Cause: cause}
			dead, err := report.ListDeadRows(t.Context(), db, filter, report.DeadRow{}, 1)
			Must(t, err)
			dead, err = report.ListDeadRows(t.Context(), db, filter, dead[0], 50)
			Must(t, err)
			page := report.RejectedPage{RejectedFilter: report.RejectedFilter{Cause: "a: " + cause}, Limit: 2}
			rejected, err := report.ListRejectedMessages(t.Context(), db, page)
			Must(t, err)
			page.After = &rejected[1]
			rejected, err = report.ListRejectedMessages(t.Context(), db, page)
			Must(t, err)
			Equal(t, "the second pages of "+cause+" start with", dead[0].ProductID+" "+rejected[0].MessageID, expected)
		}
	})
}

func TestReadBacklogStats_ReadsNoRowsOfOtherSinks(t *testing.T) {
	t.Parallel()
	f := New(t)
	const otherRowCount = 10_000
	addDeadRows(f, "large", 1, otherRowCount, "refused")
	addDeadRows(f, "small", 1, 3, "refused")
	expectFewRowsRead(f, otherRowCount/10, func(db *postgres.DB) {
		stats, err := report.ReadBacklogStats(t.Context(), db, "small")
		Must(t, err)
		Equal(t, "dead rows", stats.Dead, 3)
	})
}

// expectFewRowsRead fails if calling read, before and after ANALYZE, reads more than maxRows rows.
func expectFewRowsRead(f *Fixture, maxRows int, read func(*postgres.DB)) {
	f.T.Helper()
	// One connection, so that its counters can be flushed.
	db, err := postgres.Open(f.Env["DATABASE_URL"] + "&pool_max_conns=1")
	Must(f.T, err)
	defer db.Close()
	read(db)
	Exec(f.T, f.DB, "ANALYZE")
	read(db)
	Exec(f.T, db.Pool(), "SELECT pg_stat_force_next_flush()")
	rows := Query[int](f.T, db.Pool(), `
		SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)`)
	if rows == 0 || rows > maxRows {
		f.T.Errorf("%d rows were read", rows)
	}
}
