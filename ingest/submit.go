package ingest

import (
	"bytes"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"uuid"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/semaphore"
)

// newSubmit returns the Submit that fills a queue, whose size byteSemaphore bounds.
func (in *Ingester) newSubmit(queue chan<- queuedEntry, byteSemaphore *semaphore.Weighted) Submit {
	enqueue := func(ctx context.Context, e queuedEntry) error {
		if err := byteSemaphore.Acquire(ctx, e.byteCount); err != nil {
			return err
		}
		select {
		case queue <- e:
			return nil
		case <-ctx.Done():
			byteSemaphore.Release(e.byteCount)
			return ctx.Err()
		}
	}
	decoding := semaphore.NewWeighted(maxDecodingBytes)
	return func(ctx context.Context, messages ...Message) error {
		// Pub/Sub submits all its outstanding messages at once, each from its own goroutine.
		if len(messages) == 1 && len(messages[0].Body) >= largeBodyBytes {
			size := int64(min(len(messages[0].Body), maxDecodingBytes))
			if err := decoding.Acquire(ctx, size); err != nil {
				return err
			}
			defer decoding.Release(size)
		}
		if len(messages) == 1 {
			return enqueue(ctx, in.decode(messages[0]))
		}
		for _, e := range in.decodeAll(messages) {
			if err := enqueue(ctx, e); err != nil {
				return err
			}
		}
		return nil
	}
}

func (in *Ingester) decodeAll(messages []Message) []queuedEntry {
	entries := make([]queuedEntry, len(messages))
	var nextIndex atomic.Int64
	work := func() {
		for i := nextIndex.Add(1) - 1; i < int64(len(messages)); i = nextIndex.Add(1) - 1 {
			entries[i] = in.decode(messages[i])
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(messages)/minMessagesPerDecoder) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return entries
}

func (in *Ingester) decode(message Message) queuedEntry {
	entry := DecodeEntry(in.decoder, message.Digest(), message.Origin, message.Body)
	byteCount := len(message.Body)
	if event := entry.Event; event != nil {
		event.Background, event.Raw.Body = message.Background, nil
		if len(message.Body) <= maxRetainedBodyBytes {
			event.Raw.Body = bytes.Clone(message.Body) // a recycled buffer may be far larger
		}
		if message.Recycle != nil {
			message.Recycle(message.Body)
		}
		byteCount = event.Size() + len(event.Raw.Body)
	}
	return queuedEntry{Entry: entry, byteCount: int64(min(byteCount, maxQueuedBytes)), done: message.Done}
}

// Digest is equal for messages with the same source, non-empty message id and body.
func (message Message) Digest() uuid.UUID {
	if message.MessageID == "" {
		return uuid.New()
	}
	body := xxh3.Hash128(message.Body).Bytes()
	key := append(make([]byte, 0, 128), body[:]...)
	key = append(append(append(key, message.Source...), 0), message.MessageID...)
	return xxh3.Hash128(key).Bytes()
}
