// Package backoff computes and waits for the delays between retries.
package backoff

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	// InitialDelay is the longest wait after one failure.
	InitialDelay = 100 * time.Millisecond
	// MaxServerDelay caps the wait between attempts to reach an unavailable server.
	MaxServerDelay = 5 * time.Second
)

// Delay is the wait after that many consecutive failures: it doubles up to limit, with jitter.
func Delay(failures int, limit time.Duration) time.Duration {
	if failures <= 0 {
		return 0
	}
	return Jitter(min(InitialDelay<<min(failures-1, 20), limit))
}

// Jitter returns between half of d and d.
func Jitter(d time.Duration) time.Duration {
	return d - rand.N(d/2+1)
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-ctx.Done():
		case <-timer.C:
		}
	}
	return ctx.Err() == nil
}

// Retry calls try until it succeeds or ctx ends, logging each failure. It calls try at least once.
func Retry(ctx context.Context, log *slog.Logger, operation string, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err
		}
		log.Warn(operation+" failed; retrying", "error", err, "failures", failures)
		if observe, ok := ctx.Value(observerKey{}).(func(string)); ok {
			observe(operation)
		}
		if !Sleep(ctx, Delay(failures, MaxServerDelay)) {
			return err
		}
	}
}

type observerKey struct{}

// WithObserver returns a context under which Retry calls observe with the operation of each failed attempt.
func WithObserver(ctx context.Context, observe func(operation string)) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

// WithGracePeriod returns a context that ends when grace has passed after the end of ctx, so that work in progress can finish.
func WithGracePeriod(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(graceful, grace)
		cancel()
	})
	return graceful, func() { stop(); cancel() }
}

// MinBatchInterval is the least time from the start of a batch of that many items, if it was not full, to
// the start of the next. A single item causes no wait; a busy stream accumulates into large batches,
// which cost the servers far less for each item.
func MinBatchInterval(items int) time.Duration {
	return min(time.Duration(items)*200*time.Microsecond, 100*time.Millisecond)
}
