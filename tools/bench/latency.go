package main

import (
	"context"
	"fmt"
	"time"
)

const latencySeconds = 8

func (b *benchmark) runLatency(ctx context.Context) error {
	contenders := append([]contender{relay}, b.listPeers()...)
	b.report.printTableHeader("From publish to accepted by both sinks, 384 dimensions", "events/s", "contender", "p50 ms", "p99 ms")
	for _, eventsPerSecond := range []int{100, 1000} {
		work := b.newScaledWorkload(384, eventsPerSecond*latencySeconds, 1)
		p50, p99 := map[string][]float64{}, map[string][]float64{}
		for range b.Runs {
			for _, c := range contenders {
				latencies, err := b.measureLatencies(ctx, c, work, eventsPerSecond)
				if err != nil {
					return err
				}
				p50[c.name], p99[c.name] = append(p50[c.name], computePercentile(latencies, 0.5)), append(p99[c.name], computePercentile(latencies, 0.99))
			}
		}
		for _, c := range contenders {
			b.report.printf("| %d | %s | %.1f | %.1f |\n", eventsPerSecond, c.name, computePercentile(p50[c.name], 0.5), computePercentile(p99[c.name], 0.5))
			if c.name != relayName {
				b.report.addComparison(fmt.Sprintf("p99 at %d events/s", eventsPerSecond), c.name,
					computePercentile(p99[relayName], 0.5), computePercentile(p99[c.name], 0.5), atMost(0.5))
			}
		}
	}
	return nil
}

// measureLatencies returns each event's time from publish to the later sink response, in milliseconds.
func (b *benchmark) measureLatencies(ctx context.Context, c contender, work *workload, eventsPerSecond int) ([]float64, error) {
	var source *replayProducer
	proxies := map[string]*timingProxy{}
	_, err := b.measureVariant(ctx, variant{
		label: fmt.Sprintf("%s at %d/s", c.name, eventsPerSecond), contender: c,
		openProducer: func(_ context.Context, t *trial) (_ producer, err error) {
			source, err = openReplay(t, eventsPerSecond)
			return source, err
		},
		prepare: func(_ context.Context, t *trial) error {
			for _, setting := range []string{"OPENSEARCH_URL", "QDRANT_URL", "QDRANT_REST_URL"} {
				proxy, err := newTimingProxy(t.env[setting], setting == "QDRANT_URL", len(work.latestEvents))
				if err != nil {
					return err
				}
				t.addCleanup(proxy.server.Close)
				proxies[setting], t.env[setting] = proxy, proxy.url
			}
			return nil
		},
	}, work)
	if err != nil {
		return nil, err
	}
	latencies := make([]float64, len(work.events))
	for event, published := range source.published {
		writeCount := 0
		for _, proxy := range proxies {
			if at := proxy.acceptedAt(event); !at.IsZero() {
				writeCount++
				latencies[event] = max(latencies[event], float64(at.Sub(published))/float64(time.Millisecond))
			}
		}
		if writeCount != len(sinkKinds) {
			return nil, fmt.Errorf("event %d: the timing proxies recorded %d writes, expected %d", event, writeCount, len(sinkKinds))
		}
	}
	return latencies, nil
}
