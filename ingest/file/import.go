// Package file imports an export of products, as JSON Lines or a JSON array.
package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"indexrelay/document"
	"indexrelay/ingest"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

const (
	// maxDecoders is enough to saturate the one goroutine that commits.
	maxDecoders = 6
	// commitTimeout outlasts a failover, and still lets a script end if Postgres stays unavailable.
	commitTimeout = 2 * time.Minute
)

// Import loads one file.
type Import struct {
	DB      *postgres.DB
	Decoder *document.Decoder
	Log     *slog.Logger
	// Name is the prefix of the records' message ids.
	Name string
	// AsOf is when the export was taken; zero orders it before all live events.
	AsOf time.Time
	// OnBadRecord and OnCommit, if set, are called for each rejected record and after each commit.
	OnBadRecord func(BadRecord)
	OnCommit    func(Summary)
}

// Run reads, decodes and commits concurrently. The result covers what was committed, also after an error.
func (im Import) Run(ctx context.Context, in io.Reader) (Result, error) {
	result := Result{BadRecords: []BadRecord{}}
	if !im.AsOf.IsZero() {
		result.AsOf = &im.AsOf
	}
	err := im.importRecords(ctx, in, &result)
	result.Complete = err == nil
	return result, err
}

func (im Import) importRecords(ctx context.Context, in io.Reader, result *Result) error {
	started, err := im.DB.ReadClock(ctx)
	if err != nil {
		return err
	}
	origin := outbox.Origin{Source: outbox.FileSource, MessageID: im.Name, SourceTime: im.AsOf, Order: outbox.Order{Epoch: started.UnixMicro()}}
	if im.AsOf.IsZero() {
		origin.SourceTime = undatedTime
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	maxChunksInFlight := min(runtime.GOMAXPROCS(0), maxDecoders) + 2
	free, filled := make(chan *chunk, maxChunksInFlight), make(chan *chunk, maxChunksInFlight)
	for range maxChunksInFlight {
		free <- &chunk{decoded: make(chan struct{}, 1)}
	}
	byteSemaphore := semaphore.NewWeighted(maxBytesInFlight)
	// Nothing waits for this goroutine: a read from a pipe cannot be interrupted.
	go im.readChunks(ctx, newSplitter(in), origin, free, filled, byteSemaphore)
	skipped := skippedRecords{}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case c := <-filled:
			<-c.decoded
			if err := im.commitChunk(ctx, c, result); err != nil {
				return err
			}
			skipped.trackBatch(c.entries)
			if errors.Is(c.end, io.EOF) {
				return skipped.flushRecords(ctx, im.DB, origin, func(entry ingest.Entry) { im.recountFlushed(entry, result) })
			} else if c.end != nil {
				return c.end
			}
			byteSemaphore.Release(c.estimateMemory())
			c.reset()
			free <- c
		}
	}
}

func (im Import) readChunks(ctx context.Context, records *splitter, origin outbox.Origin, free <-chan *chunk, filled chan<- *chunk, byteSemaphore *semaphore.Weighted) {
	for hasMore := true; hasMore; {
		select {
		case <-ctx.Done():
			return
		case c := <-free:
			c.fill(records)
			if byteSemaphore.Acquire(ctx, c.estimateMemory()) != nil {
				return
			}
			hasMore = c.end == nil
			chunkOrigin := origin
			origin.Order.Seq += int64(len(c.records))
			go c.decode(im.Decoder, chunkOrigin)
			filled <- c
		}
	}
}

func (im Import) commitChunk(ctx context.Context, c *chunk, result *Result) error {
	if len(c.records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	var permanentErr error
	err := backoff.Retry(ctx, im.Log, "commit", func() (err error) {
		if _, err = ingest.AppendEntries(ctx, im.DB, c.entries); postgres.IsPermissionDenied(err) {
			permanentErr, err = err, nil
		}
		return err
	})
	if err = errors.Join(err, permanentErr); err != nil {
		return fmt.Errorf("from line %d on: %w", c.records[0].line, err)
	}
	result.Records += int64(len(c.records))
	for _, entry := range c.entries {
		im.countEntry(entry, result)
	}
	if im.OnCommit != nil {
		im.OnCommit(result.Summary)
	}
	return nil
}

func (im Import) countEntry(entry ingest.Entry, result *Result) {
	switch entry.Result.Outcome {
	case outbox.OutcomeDuplicate:
		result.Unchanged++
	case outbox.OutcomeOlderThanStored:
		result.Kept++
	case outbox.OutcomeRejected:
		record := newBadRecord(entry)
		if result.Rejected++; len(result.BadRecords) < maxBadRecords {
			result.BadRecords = append(result.BadRecords, record)
		}
		if im.OnBadRecord != nil {
			im.OnBadRecord(record)
		}
	default:
		result.Loaded++
	}
}

// recountFlushed corrects the counts for a skipped record, which was counted as unchanged.
func (im Import) recountFlushed(entry ingest.Entry, result *Result) {
	if outcome := entry.Result.Outcome; outcome == outbox.OutcomeCurrent || outcome == outbox.OutcomeRejected {
		result.Unchanged--
		im.countEntry(entry, result)
	}
}
