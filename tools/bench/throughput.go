package main

import (
	"context"
	"fmt"
	"slices"
)

func newDefaultVariants(contenders []contender) []variant {
	variants := make([]variant, len(contenders))
	for i, c := range contenders {
		variants[i] = variant{label: c.name, contender: c}
	}
	return variants
}

func (b *benchmark) runSmallVectors(ctx context.Context) error {
	measurements, err := b.reportThroughput(ctx, "384 dimensions", b.Runs, b.newScaledWorkload(384, 100_000, 1), newDefaultVariants(b.listContenders()))
	b.compareWithPeers(measurements, "events/s, 384 dimensions", getRate, atLeast(2))
	b.compareWithPeers(measurements, "own CPU per event, 384 dimensions", getOwnCPU, atMost(0.25))
	return err
}

func (b *benchmark) runLargeVectors(ctx context.Context) error {
	measurements, err := b.reportThroughput(ctx, "1,536 dimensions", b.Runs, b.newScaledWorkload(1536, 50_000, 1), newDefaultVariants(b.listContenders()))
	b.compareWithPeers(measurements, "events/s, 1,536 dimensions", getRate, atLeast(3))
	b.compareWithPeers(measurements, "own CPU per event, 1,536 dimensions", getOwnCPU, atMost(0.25))
	b.compareWithPeers(measurements, "peak memory, 1,536 dimensions", getMemory, atMost(0.125))
	return err
}

func (b *benchmark) runSkewed(ctx context.Context) error {
	measurements, err := b.reportThroughput(ctx, "1,536 dimensions, ten updates per product", b.Runs, b.newScaledWorkload(1536, 5_000, 10), newDefaultVariants(b.listContenders()))
	b.compareWithPeers(measurements, "events/s, ten updates per product", getRate, atLeast(4))
	return err
}

func (b *benchmark) runIndexing(ctx context.Context) error {
	variants := newDefaultVariants(b.listContendersWithoutCeiling())
	for i := range variants {
		variants[i].prepare = func(ctx context.Context, t *trial) error { return t.enableVectorIndex(ctx) }
	}
	_, err := b.reportThroughput(ctx, "384 dimensions, Qdrant building its index", 1, b.newScaledWorkload(384, 100_000, 1), variants)
	return err
}

func (b *benchmark) reportThroughput(ctx context.Context, title string, runs int, work *workload, variants []variant) (results, error) {
	measurements, err := b.measureInterleaved(ctx, title, runs, work, variants)
	if err != nil {
		return nil, err
	}
	b.report.printTableHeader(fmt.Sprintf("%s (%d events, %d runs)", title, len(work.events), runs),
		"contender", "events/s", "slowest to fastest", "own CPU µs", "total CPU µs", "peak MB", "stale items", "CPU µs by process")
	group := barGroup{title: title}
	for _, v := range variants {
		var rates []float64
		for _, result := range measurements[v.label] {
			rates = append(rates, result.rate)
		}
		b.report.printf("| %s | %.0f | %.0f to %.0f | %.0f | %.0f | %.0f | %.0f | %s |\n", v.label, measurements.computeMedian(v.label, getRate),
			slices.Min(rates), slices.Max(rates), measurements.computeMedian(v.label, getOwnCPU),
			measurements.computeMedian(v.label, getTotalCPU), measurements.computeMedian(v.label, getMemory),
			measurements.computeMedian(v.label, func(m measurement) float64 { return float64(m.staleCount) }), measurements.formatCPUByProcess(v.label))
		group.bars = append(group.bars, bar{v.label, measurements.computeMedian(v.label, getRate)})
	}
	b.report.printf("\nPostgres, per event: %.0f bytes of WAL, %.0f bytes on disk.\n",
		measurements.computeMedian(relayName, func(m measurement) float64 { return m.walBytes }),
		measurements.computeMedian(relayName, func(m measurement) float64 { return m.diskBytes }))
	b.report.bars = append(b.report.bars, group)
	return measurements, nil
}

func (b *benchmark) compareWithPeers(measurements results, metric string, getValue func(measurement) float64, expected target) {
	for _, peer := range b.listPeers() {
		if measurements != nil {
			b.report.addComparison(metric, peer.name, measurements.computeMedian(relayName, getValue), measurements.computeMedian(peer.name, getValue), expected)
		}
	}
}
