package workers

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/outbox"
)

const (
	// probeBatchSize is the claim limit while the sink is failing.
	probeBatchSize = 8
	// minBatchSize preserves throughput during a partial failure, such as one unavailable shard.
	minBatchSize = 64
	// errorDisplayPeriod is how long a failure stays in relay.sink_lag while other writes succeed.
	errorDisplayPeriod = 3 * time.Second
)

// batchController adapts the size and rate of claims to the results of recent writes, and provides the
// statistics by which retryPolicy attributes a failure to a row or to the sink.
type batchController struct {
	log          *slog.Logger
	maxBatchSize int
	writtenCount atomic.Int64 // items written since start-up

	mu                  sync.Mutex
	batchSize           int
	consecutiveFailures int // writes in which no item succeeded
	// lastSuccess is the latest of any operation.
	lastSuccess time.Time
	operations  [operationCount]operationState
}

// operation is a kind of write. An outage can affect only one kind (a missing ingest pipeline fails only
// upserts), so statistics are kept per operation.
type operation int

const (
	upsertOperation operation = iota
	deleteOperation
	operationCount
)

func getOperation(item outbox.Item) operation {
	if item.Deleted {
		return deleteOperation
	}
	return upsertOperation
}

type operationState struct {
	failing             bool // no item succeeded in its last write
	lastSuccess         time.Time
	lastSuccessDuration time.Duration
	lastCause           string
	lastError           string
	lastErrorAt         time.Time
}

func newBatchController(maxBatchSize int, log *slog.Logger) *batchController {
	return &batchController{log: log, maxBatchSize: maxBatchSize, batchSize: maxBatchSize}
}

func (c *batchController) getClaimLimit() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.consecutiveFailures > 0 {
		return min(c.batchSize, probeBatchSize)
	}
	return c.batchSize
}

func (c *batchController) getClaimDelay() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return backoff.Delay(c.consecutiveFailures, backoff.MaxServerDelay)
}

// reduceBatchSize limits claims to slightly less than rowCount, the number of rows that one read can
// return.
func (c *batchController) reduceBatchSize(rowCount int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batchSize = min(c.batchSize, max(rowCount*7/8, 1))
}

// recentWriteStats describes the other writes of an operation at the time that one write ended.
type recentWriteStats struct {
	// succeededConcurrently says that a write succeeded while this one ran.
	succeededConcurrently bool
	// lastWriteSucceeded says that the write that ended last before this one succeeded.
	lastWriteSucceeded bool
	// lastSuccessWasFaster says that the last success took under a quarter of this write's duration, so
	// the sink is not merely slow.
	lastSuccessWasFaster bool
}

// recordWrite updates the controller with a write's result, and returns the statistics for each operation.
// hasSpareCapacity says that the payloads were well below maxBatchBytes, so the batch size may grow.
func (c *batchController) recordWrite(started time.Time, items []outbox.Item, failures []*Failure, hasSpareCapacity bool) (stats [operationCount]recentWriteStats) {
	var written [operationCount]int64
	var outages [operationCount]*Failure
	var unavailable bool
	for i, failure := range failures {
		switch kind := getOperation(items[i]); {
		case failure == nil:
			written[kind]++
		case failure.Class != ErrorPermanent:
			outages[kind], unavailable = failure, unavailable || failure.Class != ErrorUnknown
		}
	}
	total := written[upsertOperation] + written[deleteOperation]
	c.writtenCount.Add(total)
	var summaries [operationCount]string
	for kind, outage := range outages {
		if outage != nil {
			summaries[kind] = outage.Summarize(items)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if total > 0 {
		c.consecutiveFailures, c.lastSuccess = 0, time.Now()
	}
	for kind := range operationCount {
		stats[kind] = c.operations[kind].recordWrite(c.log, started, written[kind] > 0, outages[kind], summaries[kind])
	}
	if unavailable {
		c.batchSize = max(c.batchSize/2, min(c.batchSize, minBatchSize))
	} else if total > 0 && hasSpareCapacity {
		c.batchSize = min(c.batchSize*2, c.maxBatchSize)
	}
	if outages != [operationCount]*Failure{} && !c.lastSuccess.After(started) {
		c.consecutiveFailures++
	}
	return stats
}

func (o *operationState) recordWrite(log *slog.Logger, started time.Time, written bool, outage *Failure, summary string) recentWriteStats {
	if written {
		if o.failing {
			log.Info("writes succeed again")
			o.lastCause, o.lastError = "", ""
		}
		o.failing, o.lastSuccess, o.lastSuccessDuration = false, time.Now(), time.Since(started)
	}
	stats := recentWriteStats{
		succeededConcurrently: o.lastSuccess.After(started),
		lastWriteSucceeded:    !o.failing && !o.lastSuccess.IsZero(),
		lastSuccessWasFaster:  4*o.lastSuccessDuration < time.Since(started),
	}
	if outage != nil {
		if outage.Cause != o.lastCause || time.Since(o.lastErrorAt) > errorDisplayPeriod {
			log.Warn("write failed; the rows will be retried", "error", outage.Cause, "class", outage.Class)
		}
		o.lastCause, o.lastError, o.lastErrorAt = outage.Cause, summary, time.Now()
		o.failing = o.failing || !stats.succeededConcurrently
	}
	return stats
}

// getLastError returns the summary of the latest failure that is still current, or "". It contains no
// product data.
func (c *batchController) getLastError() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var newest operationState
	for _, o := range c.operations {
		// A failing row is retried within maxRowDelay; if none was, another worker delivered it.
		displayPeriod := 2 * maxRowDelay
		if !o.failing {
			displayPeriod = errorDisplayPeriod
		} else if c.lastSuccess.After(o.lastErrorAt) {
			displayPeriod = maxOutageDelay + errorDisplayPeriod
		}
		if o.lastError != "" && time.Since(o.lastErrorAt) <= displayPeriod && o.lastErrorAt.After(newest.lastErrorAt) {
			newest = o
		}
	}
	return newest.lastError
}
