package main

import (
	"context"
	"strings"
	"time"

	"indexrelay/tests/faultproxy"
)

// startProxy routes processes that the trial starts later through a proxy to sink.
func (t *trial) startProxy(sink string) (*faultproxy.Proxy, error) {
	setting := strings.ToUpper(sink) + "_URL"
	proxy, err := faultproxy.New(strings.TrimPrefix(t.env[setting], "http://"))
	if err == nil {
		t.env[setting] = "http://" + proxy.Addr()
		t.addCleanup(func() error { proxy.Close(); return nil })
	}
	return proxy, err
}

func (b *benchmark) runOutage(ctx context.Context) error {
	const bothUp = "both up"
	variants := []variant{{label: bothUp, contender: relay}}
	for _, sink := range sinkKinds {
		disconnected := relay
		disconnected.start = func(ctx context.Context, t *trial) error {
			proxy, err := t.startProxy(sink)
			if err != nil {
				return err
			}
			defer proxy.Down()
			return relay.start(ctx, t)
		}
		variants = append(variants, variant{label: sink + " down", contender: disconnected, unavailableSink: sink})
	}
	measurements, err := b.measureInterleaved(ctx, "one sink down", b.Runs, b.newScaledWorkload(384, 60_000, 1), variants)
	if err != nil {
		return err
	}
	getAckRate := func(m measurement) float64 { return m.ackRate }
	for i, v := range variants[1:] {
		healthy := sinkKinds[1-i]
		writes := func(m measurement) float64 { return m.sinkRate[healthy] }
		b.report.addComparison("acks/s with "+v.label, bothUp, measurements.computeMedian(v.label, getAckRate), measurements.computeMedian(bothUp, getAckRate), atLeast(1))
		b.report.addComparison(healthy+" writes/s with "+v.label, bothUp, measurements.computeMedian(v.label, writes), measurements.computeMedian(bothUp, writes), atLeast(1))
	}
	return nil
}

// runDelay uses the same proxies in both variants, so that both include the proxy overhead.
func (b *benchmark) runDelay(ctx context.Context) error {
	newDelayedVariant := func(label string, roundTrip time.Duration) variant {
		return variant{label: label, contender: relay, prepare: func(_ context.Context, t *trial) error {
			for _, sink := range sinkKinds {
				proxy, err := t.startProxy(sink)
				if err != nil {
					return err
				}
				proxy.SetDelay(roundTrip / 2)
			}
			return nil
		}}
	}
	undelayed, delayed := newDelayedVariant("no delay", 0), newDelayedVariant("50 ms", 50*time.Millisecond)
	measurements, err := b.measureInterleaved(ctx, "distant sinks", b.Runs, b.newScaledWorkload(384, 100_000, 1), []variant{undelayed, delayed})
	if err == nil {
		b.report.addComparison("events/s with 50 ms to each sink", undelayed.label, measurements.computeMedian(delayed.label, getRate), measurements.computeMedian(undelayed.label, getRate), atLeast(0.8))
	}
	return err
}
