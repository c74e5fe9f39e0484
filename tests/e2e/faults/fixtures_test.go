package faults

import (
	"fmt"
	"uuid"

	"indexrelay/document"
	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
)

// appendEvents stores the products in one commit, so that one claim returns them all.
func appendEvents(f *Fixture, products ...Product) {
	f.T.Helper()
	decoder, err := document.NewDecoder(document.Format{})
	Must(f.T, err)
	events := make([]*outbox.Event, len(products))
	for i, product := range products {
		content, err := decoder.Decode(product.JSON())
		Must(f.T, err)
		events[i] = &outbox.Event{ID: uuid.New(), Event: content}
	}
	_, err = outbox.Append(f.T.Context(), f.Postgres, events, nil)
	Must(f.T, err)
}

// waitForTargets waits until sinkCount sinks are ready for their first write.
func waitForTargets(f *Fixture, sinkCount int) {
	f.T.Helper()
	f.WaitForCondition("SELECT count(*) = $1 FROM relay.sinks WHERE identity <> '' AND backfill_after IS NULL", sinkCount)
}

func startOpenSearchWorker(f *Fixture) {
	f.T.Helper()
	f.Start("worker", "opensearch")
	waitForTargets(f, 1)
}

func countRows(f *Fixture, condition string) int {
	f.T.Helper()
	return Query[int](f.T, f.DB, "SELECT count(*) FROM relay.outbox WHERE "+condition)
}

// formatDeadRows returns "product_id last_error" for each dead row, separated by "; ".
func formatDeadRows(f *Fixture) string {
	f.T.Helper()
	return Query[string](f.T, f.DB, "SELECT coalesce(string_agg(product_id || ' ' || last_error, '; '), '') FROM relay.outbox WHERE status = 'dead'")
}

// expectDocuments checks the names in OpenSearch of products first to end-1.
func expectDocuments(f *Fixture, first, end int, name string) {
	f.T.Helper()
	for n := first; n < end; n++ {
		Equal(f.T, fmt.Sprint("product ", n), f.GetOpenSearchName(ID(n)), name)
	}
}

// waitForRetries waits for retryCount more attempts on product n's row, and checks that no row is dead.
func waitForRetries(f *Fixture, n, retryCount int) {
	f.T.Helper()
	for range retryCount {
		fence := Query[int64](f.T, f.DB, "UPDATE relay.outbox SET due_at = least(due_at, now()) WHERE product_id = $1 RETURNING fence", ID(n))
		f.WaitForCondition("SELECT fence > $2 AND status <> 'processing' FROM relay.outbox WHERE product_id = $1", ID(n), fence)
		Equal(f.T, "dead rows", formatDeadRows(f), "")
	}
}

func readCurrentName(f *Fixture, product int) string {
	f.T.Helper()
	return Query[string](f.T, f.DB, `SELECT e.document::json ->> 'product_name' FROM relay.products p
		JOIN relay.events e ON (e.product_id, e.id) = (p.product_id, p.current_event) WHERE p.product_id = $1`, ID(product))
}
