package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"indexrelay/document"
	"indexrelay/ingest"
	"indexrelay/ingest/pubsub"
	"indexrelay/internal/backoff"
	"indexrelay/outbox"
	"indexrelay/workers"
)

const (
	ceilingBatchSize = 1000
	ceilingInFlight  = 4
)

type decodedEvent struct {
	event document.Event
	done  func(ingest.Result)
}

// RunCeiling runs indexrelay's source, decoder and sinks without Postgres, and acks after both
// writes. It measures the cost of the outbox, and provides none of the delivery guarantees.
func RunCeiling(ctx context.Context) error {
	env := map[string]string{}
	for _, name := range []string{"OPENSEARCH_URL", "OPENSEARCH_INDEX_NAME", "QDRANT_URL", "QDRANT_COLLECTION_NAME"} {
		env[name] = os.Getenv(name)
	}
	sinks, err := openSinks(env, 0)
	if err != nil {
		return err
	}
	defer sinks.close()
	for _, sink := range sinks.listSinks() {
		if _, err := sink.ReadTargetID(ctx); err != nil {
			return err
		}
	}
	decoder, err := document.NewDecoder(document.Format{})
	if err != nil {
		return err
	}
	config := newDefaultConfig[pubsub.Config]()
	config.ProjectID, config.SubscriptionID = os.Getenv("GCP_PROJECT_ID"), os.Getenv("PUBSUB_SUBSCRIPTION_ID")
	source, err := pubsub.New(config, slog.Default())
	if err != nil {
		return err
	}

	queue := make(chan decodedEvent, ceilingBatchSize*ceilingInFlight)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return writeBatches(ctx, queue, sinks.listSinks()) })
	group.Go(func() error {
		defer close(queue)
		return source.Receive(ctx, func(_ context.Context, messages ...ingest.Message) error {
			for _, message := range messages {
				event, err := decoder.Decode(message.Body)
				if err != nil {
					return err
				}
				message.Recycle(message.Body)
				queue <- decodedEvent{event, message.Done}
			}
			return nil
		})
	})
	return group.Wait()
}

func writeBatches(ctx context.Context, queue <-chan decodedEvent, sinks []workers.Sink) error {
	var writes sync.WaitGroup
	defer writes.Wait()
	semaphore := make(chan struct{}, ceilingInFlight)
	latestVersions := map[string]int64{}
	for first := range queue {
		semaphore <- struct{}{}
		batch := []decodedEvent{first}
		for len(queue) > 0 && len(batch) < ceilingBatchSize {
			batch = append(batch, <-queue)
		}
		slices.SortFunc(batch, func(a, b decodedEvent) int { return cmp.Compare(*b.event.Version, *a.event.Version) })
		var items []outbox.Item
		for _, d := range batch {
			if e := d.event; *e.Version > latestVersions[e.ProductID] {
				latestVersions[e.ProductID] = *e.Version
				items = append(items, outbox.Item{ProductID: e.ProductID, Document: e.Document, Embedding: e.Embedding})
			}
		}
		fence := time.Now().UnixMicro()
		writes.Go(func() {
			var sinkWrites sync.WaitGroup
			for _, sink := range sinks {
				// countStaleProducts detects a failed write.
				sinkWrites.Go(func() { _, _ = sink.WriteItems(ctx, fence, items) })
			}
			sinkWrites.Wait()
			<-semaphore
			for _, d := range batch {
				d.done(ingest.Result{Outcome: outbox.OutcomeCurrent})
			}
		})
		if len(batch) < ceilingBatchSize {
			backoff.Sleep(ctx, backoff.MinBatchInterval(len(batch)))
		}
	}
	return nil
}
