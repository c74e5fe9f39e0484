package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

func TestPipeline_DuplicatesAndReorderingEndInNewestState(t *testing.T) {
	t.Parallel()
	const productCount = 20
	f := New(t, devserver.RetainAcked)
	f.Env["LEASE"] = "10m" // so that no repeated delete changes a fence during the test
	expectNewestState := func() {
		t.Helper()
		f.WaitForDrain()
		for n := range productCount {
			f.ExpectName(n, []string{"v5", Absent}[n%2])
		}
	}

	// A publisher's retry has a new message id, so it is stored and resolved by event order.
	var events []Product
	for n := range productCount {
		for version := int64(1); version <= 5; version++ {
			event := Upsert(n, version, fmt.Sprint("v", version))
			if version == int64(4+n%2) {
				event = Delete(n, version)
			}
			events = append(events, event, event)
		}
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	beforePublishing := time.Now().Add(-time.Second)
	process := f.Start("run")
	for batch := range slices.Chunk(events, 40) {
		f.Publish(batch...)
	}
	expectNewestState()

	// A redelivery has the same message id. The restart flushes the acks, which could otherwise
	// arrive after the seek and cancel redeliveries, and it resets the counters.
	Must(t, process.Signal(syscall.SIGTERM))
	Equal(t, "exit code", process.Wait(), 0)
	const selectFences = "SELECT string_agg(fence::text, ' ' ORDER BY product_id, sink) FROM relay.outbox"
	fences := Query[string](t, f.DB, selectFences)
	f.Topic.Seek(t, beforePublishing)
	f.Env["HTTP_ADDR"] = testenv.NewListenAddr(t)
	f.Start("run")
	countMessages := func(outcome string) int {
		count, _ := testenv.ReadMetric(t, f.Env["HTTP_ADDR"], fmt.Sprintf(`indexrelay_messages_total{outcome=%q,source="pubsub"}`, outcome))
		return int(count)
	}
	countNonDuplicates := func() int { return countMessages("current") + countMessages("superseded") + countMessages("rejected") }
	testenv.WaitUntil(t, "every message is redelivered", func() bool { return countMessages("duplicate")+countNonDuplicates() >= len(events) })

	Equal(t, "redeliveries not recognised as duplicates", countNonDuplicates(), 0)
	Equal(t, "stored events", Query[int](t, f.DB, "SELECT count(*) FROM relay.events"), len(events))
	expectNewestState()
	Equal(t, "fences after the redeliveries", Query[string](t, f.DB, selectFences), fences)
}
