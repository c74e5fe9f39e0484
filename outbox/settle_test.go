package outbox_test

import (
	"strings"
	"testing"
	"time"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
)

const resetSQL = "UPDATE relay.outbox SET status = 'pending' WHERE sink = 'a'"

func TestSettleRows_KeepsConcurrentChangeOrResetPending(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1))
	version := int64(1)
	for _, outcome := range []outbox.Settlement{deliveredSettlement, retrySettlement, deadSettlement} {
		for _, concurrentChange := range []func(){
			func() { Exec(t, q.pool, resetSQL) },
			func() { version++; q.append(newUpsert(1, version)) },
		} {
			claim := q.claim(1)
			Equal(t, "rows due", len(claim.Rows), 1)
			concurrentChange()
			Equal(t, "rows claimed under a live lease", len(q.claim(1).Rows), 0)
			q.settle(claim, outcome)
			q.expectRow(1, strings.TrimSpace("pending 0 "+outcome.Error))
		}
	}
}

func TestSettleRows_IgnoresExpiredClaim(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1))
	expired := q.claim(1)
	q.expireLeases()
	q.append(newUpsert(1, 2))
	current := q.claim(1)
	Equal(t, "the fence rose", current.Fence > expired.Fence, true)

	q.settle(expired, deliveredSettlement)
	q.expectRow(1, "processing 0")
	q.settle(current, deliveredSettlement)
	for _, late := range []outbox.Settlement{retrySettlement, deadSettlement} {
		Equal(t, "rows left to try again", q.settle(expired, late), 0)
		q.expectRow(1, "delivered 0")
	}
}

func TestSettleRows_RequeuesOnlyExpiredUpsertOfDeletedProduct(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1), newUpsert(2, 1), newDelete(3, 1))
	lost := q.claim(3)
	q.expireLeases()
	q.append(newUpsert(1, 2), newDelete(2, 2))
	q.settle(q.claim(3), deliveredSettlement)

	_, err := outbox.SettleRows(t.Context(), q.DB, "a", lost.Fence, []outbox.Settlement{
		{ProductID: ID(1), Status: outbox.StatusDelivered, SentUpsert: true},
		{ProductID: ID(2), Status: outbox.StatusPending, SentUpsert: true},
		{ProductID: ID(3), Status: outbox.StatusDelivered},
	})
	Must(t, err)
	if again := q.claim(3).Rows; len(again) != 1 || again[0].ProductID != ID(2) {
		t.Errorf("due again: got %v, expected product 2 alone", again)
	}
}

func TestReset_ClearsAttemptsAndMakesRowsDue(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	for n, outcome := range []outbox.Settlement{deliveredSettlement, retrySettlement, deadSettlement} {
		q.append(newUpsert(n, 1))
		q.settle(q.claim(1), outcome)
	}
	Equal(t, "rows due before", len(q.claim(3).Rows), 0)
	Exec(t, q.pool, resetSQL)
	Equal(t, "rows due after", len(q.claim(3).Rows), 3)
	for n := range 3 {
		q.expectRow(n, "processing 0")
	}
}

func TestSettleRows_KeepsManuallySetStatus(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	for n, status := range []string{"dead", "delivered"} {
		q.append(newUpsert(n, 1))
		claim := q.claim(1)
		Exec(t, q.pool, "UPDATE relay.outbox SET status = $1 WHERE product_id = $2", status, ID(n))
		q.settle(claim, outbox.Settlement{Status: outbox.StatusPending})
		q.expectRow(n, status+" 0")
	}
}

func TestClaimRows_FenceIncreasesWhenClockIsBehind(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpserts(2, 1)...)
	ahead := time.Now().Add(time.Hour).UnixMicro()
	Exec(t, q.pool, "UPDATE relay.outbox SET fence = $1 WHERE product_id = $2", ahead, ID(1))
	Equal(t, "fence", q.claim(2).Fence, ahead+1)
}

func TestClaimRows_LimitHoldsWithStaleStatistics(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	Exec(t, q.pool, "ALTER TABLE relay.outbox SET (autovacuum_enabled = off)")
	// The planner sees a table of one row, which is when it would run a LIMIT once for each row.
	q.append(newUpsert(0, 1))
	Exec(t, q.pool, "DELETE FROM relay.outbox WHERE sink = 'b'")
	Exec(t, q.pool, "VACUUM ANALYZE relay.outbox")
	q.append(newUpserts(30, 2)...)
	for taken := 1; taken <= 10; taken++ {
		Equal(t, "rows returned", len(q.claim(1).Rows), 1)
		Equal(t, "rows leased", Query[int](t, q.pool, "SELECT count(*) FROM relay.outbox WHERE status = 'processing'"), taken)
	}
}

func TestReadItems_MissingEventIsNotADelete(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1), newUpsert(2, 1))
	Exec(t, q.pool, "DELETE FROM relay.events WHERE product_id = $1", ID(1))
	for i, item := range q.read(ID(0), ID(1), ID(2)) {
		Equal(t, item.ProductID+" is missing", item.Missing, i < 2)
		Equal(t, item.ProductID+" is deleted", item.Deleted, false)
	}
}

func TestReadItems_SizeIsWhatBoundsTheRead(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	events := newUpserts(3, 1)
	for _, event := range events {
		event.Embedding = make([]byte, 1000)
	}
	q.append(events...)
	size := events[0].Size()
	items, err := outbox.ReadItems(t.Context(), q.DB, outbox.ReadRequest{ProductIDs: []string{ID(0), ID(1), ID(2)}, Buffer: make([]byte, 2*size)})
	Must(t, err)
	Equal(t, "item count", len(items), 2)
	Equal(t, "embedding bytes read", len(items[0].Embedding), 0)
	Equal(t, "size", items[0].Size, size)
}
