package outbox_test

import (
	"errors"
	"testing"
	"time"

	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
)

func TestLineage_MismatchGetsNoRowsOrItems(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1))
	installation, err := registry.ReadInstallation(t.Context(), q.DB)
	Must(t, err)
	for lineage, expectedCount := range map[string]int{"another": 0, installation.Lineage: 1} {
		claim, err := outbox.ClaimRows(t.Context(), q.DB, outbox.ClaimRequest{Sink: "a", Lineage: lineage, Limit: 1, Lease: time.Hour})
		Must(t, err)
		Equal(t, "rows claimed under "+lineage, len(claim.Rows), expectedCount)
		items, err := outbox.ReadItems(t.Context(), q.DB, outbox.ReadRequest{ProductIDs: []string{ID(1)}, Lineage: lineage})
		Equal(t, "items read under "+lineage, len(items), expectedCount)
		Equal(t, "the read's error under "+lineage, errors.Is(err, registry.ErrLineageChanged), expectedCount == 0)
	}
}

func TestLoss_BlocksEverySinkUntilItIsAcknowledged(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1))
	installation, err := registry.ReadInstallation(t.Context(), q.DB)
	Must(t, err)
	loss := registry.Loss{Lineage: installation.Lineage, Fence: time.Now().UnixMicro()}
	Must(t, registry.RecordLoss(t.Context(), q.DB, loss))
	Equal(t, "rows claimed while behind", len(q.claim(1).Rows), 0)

	wasBehind, err := registry.AcknowledgeLoss(t.Context(), q.DB)
	Must(t, err)
	Equal(t, "it was behind", wasBehind, true)
	Must(t, registry.RecordLoss(t.Context(), q.DB, loss)) // from a worker that was frozen meanwhile
	Equal(t, "rows claimed after resume", len(q.claim(1).Rows), 1)
}

func TestSinkLag_CountsProductsThatAwaitABackfill(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	const lagSeconds = "SELECT extract(epoch FROM lag)::int FROM relay.sink_lag WHERE sink = 'new'"
	_, err := registry.RegisterSink(t.Context(), q.DB, registry.SinkSpec{Name: "new"})
	Must(t, err)
	Exec(t, q.pool, "UPDATE relay.sinks SET backfill_since = now() - interval '1 hour'")
	Equal(t, "lag with no product", Query[int](t, q.pool, lagSeconds), 0)
	q.append(newUpsert(1, 1))
	Equal(t, "an hour of lag", Query[int](t, q.pool, lagSeconds) >= 3600, true)

	Exec(t, q.pool, "UPDATE relay.sinks SET backfill_after = NULL")
	Exec(t, q.pool, "UPDATE relay.sinks SET backfill_after = ''")
	Equal(t, "a later backfill starts its own lag", Query[int](t, q.pool, lagSeconds) < 3600, true)
}
