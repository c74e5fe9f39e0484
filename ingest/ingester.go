// Package ingest decodes messages and commits them to the outbox in groups. Each source is a
// sub-package that submits messages and acks them once they are stored.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"indexrelay/document"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

const (
	// maxBatchBytes ends a batch; maxQueuedBytes bounds the batch in flight and the next together.
	maxBatchBytes  = 8 << 20
	maxQueuedBytes = 2 * maxBatchBytes
	// maxRetainedBodyBytes is the largest valid body that is kept until its commit, in case that rejects
	// it. A vector's text is several times the size of its event, which can be encoded again.
	maxRetainedBodyBytes = 4 << 10
	// maxDecodingBytes bounds the large bodies whose events are decoded and not yet queued. For
	// smaller ones, which their source's own limit bounds, the contention would cost throughput.
	maxDecodingBytes = 32 << 20
	largeBodyBytes   = 64 << 10
	// minMessagesPerDecoder is the fewest messages that are worth another goroutine to decode.
	minMessagesPerDecoder = 8
	// shutdownGrace is how long a stopping ingester keeps trying to commit its queue.
	shutdownGrace = 10 * time.Second
)

// Config holds the ingester's settings.
type Config struct {
	document.Format `embed:""`
	MaxMessages     int `name:"max-messages" env:"MAX_MESSAGES" default:"4000" help:"Most messages in one commit."`

	// Observe, if set, is called after each commit. It must not block or retain the report.
	Observe func(CommitReport) `kong:"-"`
}

// Message is one message of a source.
type Message struct {
	outbox.Origin
	Body []byte
	// Recycle, if set, may receive the body as soon as it is no longer needed.
	Recycle func(body []byte)
	// Background gives its delivery a lower priority than live changes.
	Background bool
	// Done is called once, in the order of submission, and must not block. Ack if Result.Stored.
	Done func(Result)
}

// Submit decodes messages in parallel and queues them, blocking while the queue is full. They are
// committed in the order given: RabbitMQ's order depends on that. It is safe for concurrent use. A
// body must not change until Done is called, which happens for each message that was queued.
// Submit returns early, with an error, only once ctx has ended.
type Submit func(ctx context.Context, messages ...Message) error

// Source is a stream of messages.
type Source interface {
	// Receive submits messages until ctx ends or there are no more. It retries through its broker's
	// outages; an error stops the ingester. It may wait for Done calls before it returns.
	Receive(ctx context.Context, submit Submit) error
}

// Ingester commits, as one batch, the messages that were queued during its previous commit.
type Ingester struct {
	config  Config
	decoder *document.Decoder
	db      *postgres.DB
	log     *slog.Logger
}

// queuedEntry is a decoded message that waits for its commit.
type queuedEntry struct {
	Entry
	byteCount int64
	done      func(Result)
}

// New validates the settings and starts nothing.
func New(config Config, db *postgres.DB, log *slog.Logger) (*Ingester, error) {
	if config.MaxMessages < 1 || config.MaxMessages > 100_000 {
		return nil, fmt.Errorf("MAX_MESSAGES=%d is out of range: expected 1 to 100000", config.MaxMessages)
	}
	decoder, err := document.NewDecoder(config.Format)
	if err != nil {
		return nil, err
	}
	return &Ingester{config: config, decoder: decoder, db: db, log: log}, nil
}

// Run ingests until every source has returned, and commits what they submitted. While Postgres
// is unavailable it keeps the messages and retries, because brokers count nacks towards dropping one.
func (in *Ingester) Run(ctx context.Context, sources ...Source) error {
	queue := make(chan queuedEntry, in.config.MaxMessages)
	byteSemaphore := semaphore.NewWeighted(maxQueuedBytes)
	submit := in.newSubmit(queue, byteSemaphore)

	receiving, stop := context.WithCancel(ctx)
	defer stop()
	committing, cancel := backoff.WithGracePeriod(receiving, shutdownGrace)
	defer cancel()
	committed := make(chan error)
	go func() {
		health := NewHealth(CommitStage)
		stopReporting := health.startReporting(committing, in.db, in.log)
		err := in.commitQueue(committing, queue, byteSemaphore, health)
		stopReporting(nil)
		committed <- err
	}()

	var group errgroup.Group
	for _, source := range sources {
		group.Go(func() error {
			err := in.receive(receiving, source, submit)
			if err != nil {
				stop()
			}
			return err
		})
	}
	err := group.Wait()
	close(queue)
	return errors.Join(err, <-committed)
}
