package main

import (
	"context"
	"fmt"
	"io"
	"time"
)

// commandResult is the throughput and peak memory of one command over a whole catalogue.
type commandResult struct {
	name         string
	rate, memory float64
}

// scaleResult holds the measurements for one catalogue size. The times are in milliseconds.
type scaleResult struct {
	products           int
	commands           []commandResult
	drainRate          float64
	lag, status, trace float64
}

// runScale runs once per catalogue size, because the largest takes minutes.
func (b *benchmark) runScale(ctx context.Context) error {
	b.Printf("== catalogue sizes")
	live, err := b.measureVariant(ctx, variant{label: "live pipeline", contender: relay}, b.newScaledWorkload(384, 100_000, 1))
	if err != nil {
		return err
	}
	b.report.printTableHeader(fmt.Sprintf("Catalogue sizes, 384 dimensions (1 run; the live pipeline ran at %.0f events/s)", live.rate),
		"products", "import", "verify", "rebuild opensearch", "rebuild qdrant", "drain, products/s", "`sink_lag` ms", "`status` ms", "`trace` ms")
	var sizes []scaleResult
	for _, products := range []int{10_000, 100_000, 1_000_000} {
		m := scaleResult{products: b.scaleCount(products)}
		if err := b.runTrial(ctx, b.newScaledWorkload(384, products, 1), m.measure); err != nil {
			return err
		}
		sizes = append(sizes, m)
		b.report.printf("| %d |", m.products)
		for _, s := range m.commands {
			b.report.printf(" %.0f/s, %.0f MB |", s.rate, s.memory)
		}
		b.report.printf(" %.0f | %.2f | %.0f | %.0f |\n", m.drainRate, m.lag, m.status, m.trace)
	}
	small, medium, large := sizes[0], sizes[1], sizes[2]
	formatLabel := func(prefix string, m scaleResult) string { return fmt.Sprintf("%s %d", prefix, m.products) }
	b.report.addComparison(formatLabel("products/s draining", large), formatLabel("draining", medium), large.drainRate, medium.drainRate, atLeast(0.8))
	b.report.addComparison(formatLabel("ms for `sink_lag`, products delivered:", large), formatLabel("with", small), large.lag, small.lag, atMost(2))
	for _, m := range []scaleResult{small, large} {
		for _, s := range m.commands {
			b.report.addComparison(formatLabel("products/s, `"+s.name+"` of", m), "live", s.rate, live.rate, atLeast(1))
		}
	}
	return nil
}

func (m *scaleResult) measure(ctx context.Context, t *trial) error {
	defer t.Step(fmt.Sprintf("%d products", m.products))()
	if err := t.startWorkers(ctx); err != nil {
		return err
	}
	if _, _, err := t.runCommand(ctx, nil, "pause"); err != nil {
		return err
	}
	catalogue := t.work.openJSONLines()
	defer catalogue.Close()
	if err := m.measureCommand(ctx, t, "import", catalogue, "import", "-"); err != nil {
		return err
	}
	if err := m.measureDrain(ctx, t); err != nil {
		return err
	}
	if err := m.timeQueries(ctx, t); err != nil {
		return err
	}
	// verify exits 0 only if both sinks contain exactly what was imported.
	if err := m.measureCommand(ctx, t, "verify", nil, "verify"); err != nil {
		return err
	}
	for _, sink := range sinkKinds {
		if err := m.measureCommand(ctx, t, "rebuild "+sink, nil, "rebuild", sink); err != nil {
			return err
		}
		if stale, err := t.countStaleProducts(ctx, sink); err != nil {
			return err
		} else if stale > 0 {
			return fmt.Errorf("%d products in the rebuilt %s have the wrong content", stale, sink)
		}
	}
	return nil
}

func (m *scaleResult) measureCommand(ctx context.Context, t *trial, name string, stdin io.Reader, args ...string) error {
	elapsed, peak, err := t.runCommand(ctx, stdin, args...)
	m.commands = append(m.commands, commandResult{name, float64(m.products) / elapsed.Seconds(), peak})
	t.Printf("%s: %s", name, elapsed.Round(time.Millisecond))
	return err
}

func (m *scaleResult) measureDrain(ctx context.Context, t *trial) error {
	started := time.Now()
	if _, _, err := t.runCommand(ctx, nil, "resume"); err != nil {
		return err
	}
	err := t.waitForSinks(ctx, sinkKinds, true, func(string) {})
	m.drainRate = float64(m.products) / time.Since(started).Seconds()
	return err
}

// timeQueries runs immediately after the drain, with the dead tuples that vacuum has not yet removed.
func (m *scaleResult) timeQueries(ctx context.Context, t *trial) (err error) {
	measureMedian := func(times int, query func() error) float64 {
		elapsed := make([]float64, times)
		for i := 0; i < times && err == nil; i++ {
			started := time.Now()
			err = query()
			elapsed[i] = float64(time.Since(started)) / float64(time.Millisecond)
		}
		return computePercentile(elapsed, 0.5)
	}
	m.lag = measureMedian(201, func() error { _, err := t.db.Exec(ctx, "SELECT * FROM relay.sink_lag"); return err })
	m.status = measureMedian(9, func() error { _, _, err := t.runCommand(ctx, nil, "status"); return err })
	m.trace = measureMedian(9, func() error { _, _, err := t.runCommand(ctx, nil, "trace", formatProductID(m.products/2)); return err })
	return err
}
