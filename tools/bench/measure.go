package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"indexrelay/tools/devserver"
)

// producer delivers a trial's events to its contender.
type producer interface {
	// deliver blocks until the contender has consumed the last event, and returns the time of the first delivery.
	deliver(context.Context, *trial) (first time.Time, err error)
}

// variant is a contender with the conditions under which it is measured.
type variant struct {
	label string
	contender
	// openProducer sets up the source; the default is a backlog on the replay server.
	openProducer func(context.Context, *trial) (producer, error)
	// prepare may change the trial's settings before any process starts.
	prepare func(context.Context, *trial) error
	// unavailableSink names a sink that is unreachable and is not waited for.
	unavailableSink string
}

// measurement is the result of one trial. Costs are per event.
type measurement struct {
	// rate is in events per second, measured until both sinks contain every product.
	rate, ackRate float64
	sinkRate      map[string]float64
	// cpu is in microseconds, by process. ownCPU and memory, in MB, cover the contender's processes only.
	cpu            map[string]float64
	ownCPU, memory float64
	walBytes       float64
	diskBytes      float64
	staleCount     int
}

func (b *benchmark) measureVariant(ctx context.Context, v variant, work *workload) (result measurement, err error) {
	err = b.runTrial(ctx, work, func(ctx context.Context, t *trial) error {
		result, err = t.run(ctx, v)
		return err
	})
	if err != nil {
		return result, fmt.Errorf("%s: %w", v.label, err)
	}
	b.Printf("%-32s %6.0f events/s, %4.0f MB; CPU µs: %s", v.label, result.rate, result.memory, results{v.label: {result}}.formatCPUByProcess(v.label))
	return result, nil
}

func (t *trial) run(ctx context.Context, v variant) (result measurement, err error) {
	if v.openProducer == nil {
		v.openProducer = openBacklog
	}
	source, err := v.openProducer(ctx, t)
	if err == nil && v.prepare != nil {
		err = v.prepare(ctx, t)
	}
	if err == nil {
		err = v.start(ctx, t)
	}
	if err != nil {
		return result, err
	}
	before, err := t.readCounters(ctx)
	if err != nil {
		return result, err
	}
	first, err := source.deliver(ctx, t)
	if err != nil {
		return result, err
	}
	events := float64(len(t.work.events))
	result.ackRate, result.sinkRate = events/time.Since(first).Seconds(), map[string]float64{}
	sinks := slices.DeleteFunc(slices.Clone(sinkKinds), func(sink string) bool { return sink == v.unavailableSink })
	err = t.waitForSinks(ctx, sinks, v.hasOutbox, func(sink string) {
		result.rate = events / time.Since(first).Seconds()
		result.sinkRate[sink] = result.rate
	})
	if err != nil {
		return result, err
	}
	if err := t.addCosts(ctx, &result, before); err != nil {
		return result, err
	}
	for _, sink := range sinks {
		stale, err := t.countStaleProducts(ctx, sink)
		if result.staleCount += stale; err != nil {
			return result, err
		} else if stale > 0 && (!v.isUnordered || len(t.work.events) == len(t.work.latestEvents)) {
			return result, fmt.Errorf("%d products in %s have the wrong content", stale, sink)
		}
	}
	return result, nil
}

// waitForSinks calls onComplete for each sink when it contains every product.
func (t *trial) waitForSinks(ctx context.Context, sinks []string, hasOutbox bool, onComplete func(sink string)) error {
	incomplete := slices.Clone(sinks)
	return t.waitUntil(ctx, func() (done bool, err error) {
		incomplete = slices.DeleteFunc(incomplete, func(sink string) (finished bool) {
			if err == nil {
				finished, err = t.hasAllProducts(ctx, sink)
			}
			if finished && hasOutbox {
				err = t.db.QueryRow(ctx, "SELECT pending + processing = 0 FROM relay.sink_lag WHERE sink = $1", sink).Scan(&finished)
			}
			if finished {
				onComplete(sink)
			}
			return finished
		})
		return len(incomplete) == 0, err
	})
}

// harnessName is the key of this process in counters.cpu. It includes the replay server and the proxies.
const harnessName = "harness"

// counters are monotonic resource counters.
type counters struct {
	cpu       map[string]time.Duration
	wal, disk float64
}

func (t *trial) readCounters(ctx context.Context) (m counters, err error) {
	m.cpu = map[string]time.Duration{harnessName: readCPUTime(os.Getpid())}
	for name, process := range t.processes {
		m.cpu[name] = readCPUTime(process.PID())
	}
	for _, kind := range devserver.All() {
		if pids := t.servers.PIDs(kind); len(pids) > 0 {
			m.cpu[kind.String()] = readCPUTime(pids...)
		}
	}
	err = t.db.QueryRow(ctx, "SELECT (pg_current_wal_lsn() - '0/0')::float8, pg_database_size(current_database())::float8").Scan(&m.wal, &m.disk)
	return m, err
}

func (t *trial) addCosts(ctx context.Context, result *measurement, before counters) error {
	after, err := t.readCounters(ctx)
	if err != nil {
		return err
	}
	events := float64(len(t.work.events))
	result.walBytes, result.diskBytes = (after.wal-before.wal)/events, (after.disk-before.disk)/events
	result.cpu = map[string]float64{}
	for name, used := range after.cpu {
		result.cpu[name] = float64((used - before.cpu[name]).Microseconds()) / events
	}
	for name, process := range t.processes {
		peak, err := readPeakMemory(process.PID())
		if err != nil {
			return err
		}
		result.ownCPU, result.memory = result.ownCPU+result.cpu[name], result.memory+peak
	}
	return nil
}

// measureInterleaved runs the variants in rounds, rotating which one starts each round.
func (b *benchmark) measureInterleaved(ctx context.Context, title string, runs int, work *workload, variants []variant) (results, error) {
	b.Printf("== %s", title)
	measurements := results{}
	for round := range runs {
		for i := range variants {
			v := variants[(i+round)%len(variants)]
			result, err := b.measureVariant(ctx, v, work)
			if err != nil {
				return nil, err
			}
			measurements[v.label] = append(measurements[v.label], result)
		}
	}
	return measurements, nil
}
