package maintenance

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"indexrelay/internal/target"
	"indexrelay/internal/verify"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
)

func TestVerify_ReportsNoFalsePositiveUnderLiveWrites(t *testing.T) {
	t.Parallel()
	// The writer changes only products below changingCount, so the others stay settled.
	const productCount, changingCount = 600, 300
	const minOverlappingRuns, maxRuns = 3, 20
	f, _ := startFilledPipeline(t, productCount, nil)
	// The latency applies to verify only, and lets the workers write between its read of Postgres and of a sink.
	for _, setting := range []string{"OPENSEARCH_URL", "QDRANT_URL"} {
		f.AddProxy(setting).SetDelay(100 * time.Millisecond)
	}
	stopWriter := startWriter(t, f, changingCount)

	// A run overlaps if every sink had changes in flight and got writes while it ran.
	overlappingRuns := 0
	for run := 0; run < maxRuns && overlappingRuns < minOverlappingRuns; run++ {
		startFence := Query[int64](t, f.DB, "SELECT relay.to_fence(now())")
		results := runVerify(f, 0, "")
		overlaps := Query[bool](t, f.DB, "SELECT count(DISTINCT sink) = 2 FROM relay.outbox WHERE delivered_fence > $1", startFence)
		for _, result := range results {
			if comparedCount := result.Checked - result.Pending; comparedCount < productCount-changingCount {
				t.Errorf("%s: compared %d settled products, expected at least %d", result.Sink, comparedCount, productCount-changingCount)
			}
			overlaps = overlaps && result.Pending > 0
		}
		if overlaps {
			overlappingRuns++
		}
	}
	Equal(t, "runs that overlapped with writes", overlappingRuns, minOverlappingRuns)

	deleteFromTargets(f, productCount-1)
	for _, result := range runVerify(f, 3, "") {
		Equal(t, "findings under writes in "+result.Sink, formatFindings(result.Findings), "missing 599")
	}
	stopWriter()
	for _, result := range runVerify(f, 0, "--repair") {
		Equal(t, "checked", result.Checked, productCount)
		Equal(t, "findings after the writes in "+result.Sink, formatFindings(result.Findings), "missing 599")
	}
}

func TestVerify_CountsAProductWrittenDuringTheComparisonAsPending(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 4, nil)
	result := verifyWithConcurrentChange(f, func() {
		enqueueProducts(f, Upsert(1, 2, "newer"), Delete(2, 2))
		f.WaitForDrain()
	})
	Equal(t, "findings", formatFindings(result.Findings), "")
	Equal(t, "checked", result.Checked, 4)
	Equal(t, "pending", result.Pending, 2)
}

func TestVerify_KeepsProtectionWhenAnItemChangesDuringTheRewindCheck(t *testing.T) {
	t.Parallel()
	f, process := startFilledPipeline(t, 2, nil)
	process.Kill()
	f.Start("ingest")
	// As after a restore that lost a delete: the item is gone, and falls under a known loss.
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"/_doc/"+ID(1), "")
	Must(t, registry.ProtectItems(t.Context(), f.Postgres))
	isProtected := func() bool {
		protection, err := registry.ReadProtection(t.Context(), f.Postgres, opensearch.Kind)
		Must(t, err)
		return protection.HasKnownLoss()
	}

	result := verifyWithConcurrentChange(f, func() { enqueueProducts(f, Upsert(1, 2, "newer")) })
	Equal(t, "findings", formatFindings(result.Findings), "")
	Equal(t, "pending", result.Pending, 1)
	Equal(t, "protected after a pass with an undecided item", isProtected(), true)

	runVerify(f, 0, opensearch.Kind)
	Equal(t, "protected after a pass with no undecided item", isProtected(), false)
}

// verifyWithConcurrentChange verifies the OpenSearch sink in this process. It calls change once, after
// verify has read the products from Postgres and before it reads their items from the sink.
func verifyWithConcurrentChange(f *Fixture, change func()) verify.SinkResult {
	f.T.Helper()
	var config opensearch.Config
	_, err := kong.Must(&config).Parse([]string{"--opensearch-url", f.Env["OPENSEARCH_URL"], "--opensearch-index-name", f.Name})
	Must(f.T, err)
	sink, err := config.OpenSink(opensearch.Kind, f.Postgres)
	Must(f.T, err)
	defer sink.Close()
	stored, err := registry.GetSink(f.T.Context(), f.Postgres, opensearch.Kind)
	Must(f.T, err)

	intercepted := interceptingSink{Inspector: sink.Capabilities().Inspector, beforeCompare: sync.OnceFunc(change)}
	service := target.Service{
		DB: f.Postgres, Log: slog.New(slog.DiscardHandler),
		OpenSink:      func(string) (workers.Sink, error) { return intercepted, nil },
		StartProgress: func(string) target.Progress { return discardedProgress{} },
	}
	results, err := verify.CompareSinks(f.T.Context(), service, []registry.Sink{stored}, verify.Options{MaxExamples: 10})
	Must(f.T, err)
	return results[0]
}

// interceptingSink wraps a real sink, and calls beforeCompare before each CompareItems.
type interceptingSink struct {
	workers.Inspector
	beforeCompare func()
}

func (s interceptingSink) Capabilities() workers.Capabilities {
	capabilities := s.Inspector.Capabilities()
	capabilities.Inspector = s
	return capabilities
}

func (s interceptingSink) OpenTarget(spec registry.SinkSpec) workers.Inspector {
	return interceptingSink{Inspector: s.Inspector.OpenTarget(spec), beforeCompare: s.beforeCompare}
}

func (s interceptingSink) CompareItems(ctx context.Context, items []outbox.Item) ([]workers.Comparison, error) {
	s.beforeCompare()
	return s.Inspector.CompareItems(ctx, items)
}

type discardedProgress struct{}

func (discardedProgress) Set(_, _ int64) {}
func (discardedProgress) Clear()         {}
