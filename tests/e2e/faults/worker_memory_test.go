package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// startWithHeapCheck starts a command, and returns a function that checks its peak heap size. Unlike
// resident memory, that is the same under the race detector.
func startWithHeapCheck(f *Fixture, args ...string) (expectHeapBelow func(limitMB float64)) {
	addr := testenv.NewListenAddr(f.T)
	testenv.Start(f.T, f.WithEnv(Env{"HTTP_ADDR": addr, "GOGC": "25"}), args...) // a low GOGC limits the share of garbage
	return func(limitMB float64) {
		f.T.Helper()
		heapBytes, found := testenv.ReadMetric(f.T, addr, "go_memstats_heap_sys_bytes")
		f.T.Logf("%s: peak heap %.0f MB", args, heapBytes/1e6)
		Equal(f.T, fmt.Sprint(args, " stayed below ", limitMB, " MB"), found && heapBytes/1e6 < limitMB, true)
	}
}

// productIDSQL is ID(n) for the SQL column n.
const productIDSQL = "'00000000-0000-4000-8000-' || lpad(n::text, 12, '0')"

// cloneProduct copies product 0 and its event to products 1 to last.
func cloneProduct(f *Fixture, last int) {
	Exec(f.T, f.DB, `
		WITH products AS (
			INSERT INTO relay.products (product_id, current_event, size, deleted)
			SELECT `+productIDSQL+`, current_event, size, deleted FROM relay.products, generate_series(1, $1::int) n
		)
		INSERT INTO relay.events (product_id, id, source_time, deleted, source, message_id, document, embedding)
		SELECT `+productIDSQL+`, id, source_time, deleted, source, message_id, document, embedding FROM relay.events, generate_series(1, $1::int) n`, last)
}

func buildTenMegabyteProduct(n int) Product {
	product := Upsert(n, 1, "tent")
	product.Description = strings.Repeat("x", 9_990_000)
	return product
}

func TestWorkerMemory_IsBoundedWithTenMegabyteProducts(t *testing.T) {
	t.Parallel()
	f := New(t)
	appendEvents(f, buildTenMegabyteProduct(0))
	cloneProduct(f, 39)
	f.Env["CONCURRENCY"] = "1"
	expectHeapBelow := startWithHeapCheck(f, "worker", "qdrant")
	f.WaitForDrain("qdrant")
	Equal(t, "delivered", countRows(f, "status = 'delivered'"), 40)
	expectHeapBelow(250) // the products total 400 MB
}

func TestWorkerMemory_IsBoundedWithMillionRowBacklog(t *testing.T) {
	t.Parallel()
	const backlogSize, deliveredCount, checkInterval = 1_000_000, 100_000, 10_000
	f := New(t)
	// The sink is registered first, or its backfill would move delivered rows to the end of the backlog.
	appendEvents(f, Upsert(0, 1, "tent"))
	worker := f.Start("worker", "qdrant")
	waitForTargets(f, 1)
	f.WaitForDrain("qdrant")
	worker.Kill()

	// The rows form one queue in id order. To save time, only the first ones have products: those
	// that are checked, and a margin for what the worker claims before the test ends.
	cloneProduct(f, deliveredCount+5*checkInterval)
	Exec(t, f.DB, "ALTER TABLE relay.outbox SET UNLOGGED")
	Exec(t, f.DB, `INSERT INTO relay.outbox (sink, product_id, background, due_at)
		SELECT 'qdrant', `+productIDSQL+`, true, now() - interval '1 hour' + n * interval '1 microsecond'
		FROM generate_series(1, $1::int) n`, backlogSize)

	expectHeapBelow := startWithHeapCheck(f, "worker", "qdrant")
	for first := 1; first <= deliveredCount; first += checkInterval { // each wait has its own timeout
		f.WaitForCondition("SELECT count(*) = $3 FROM relay.outbox WHERE product_id BETWEEN $1 AND $2 AND status = 'delivered'",
			ID(first), ID(first+checkInterval-1), checkInterval)
	}
	expectHeapBelow(120)
	pointCount, err := f.Qdrant.Count(t.Context(), &qdrant.CountPoints{CollectionName: f.Name, Exact: new(true)})
	Must(t, err)
	Equal(t, fmt.Sprintf("%d points exceed %d", pointCount, deliveredCount), pointCount > deliveredCount, true)
}
