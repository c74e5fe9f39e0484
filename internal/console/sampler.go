package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"indexrelay/internal/admin"
	"indexrelay/internal/postgres"
)

const (
	sampleInterval = 2 * time.Second
	// idleTimeFactor is the minimum ratio of idle time to query time. It limits the counting of a large
	// backlog to a small share of one Postgres connection.
	idleTimeFactor   = 8
	historyRetention = 15 * time.Minute
	// backgroundWaitTimeout bounds how long a request waits for a sample or an action.
	backgroundWaitTimeout = 400 * time.Millisecond
)

// sampler reads the status in the background, so that no page waits for a million rows to be counted.
type sampler struct {
	db            *postgres.DB
	refreshSignal chan struct{}

	mu     sync.Mutex
	latest snapshot
	// nextDone is closed when the next sample to start has been taken.
	nextDone chan struct{}
}

// snapshot is a copy of the sampler's state. The data that it refers to is immutable.
type snapshot struct {
	// status is the last one that was read successfully, or nil.
	status  *admin.Status
	err     error
	history []sample
}

type sample struct {
	at            time.Time
	sink          string
	backlog, rate float64
}

func newSampler(db *postgres.DB) *sampler {
	return &sampler{db: db, refreshSignal: make(chan struct{}, 1), nextDone: make(chan struct{})}
}

func (s *sampler) run(ctx context.Context) {
	for ctx.Err() == nil {
		started := time.Now()
		s.takeSample(ctx)
		select {
		case <-time.After(max(sampleInterval, idleTimeFactor*time.Since(started))):
		case <-s.refreshSignal:
		case <-ctx.Done():
		}
	}
}

func (s *sampler) takeSample(ctx context.Context) {
	s.mu.Lock()
	done := s.nextDone
	s.nextDone = make(chan struct{})
	s.mu.Unlock()
	defer close(done)

	status, err := admin.ReadStatus(ctx, s.db)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.err = err; err != nil {
		return
	}
	history := slices.DeleteFunc(slices.Clone(s.latest.history), func(old sample) bool { return status.At.Sub(old.at) > historyRetention })
	for _, sink := range status.Sinks {
		history = append(history, sample{status.At, sink.Name, float64(sink.Backlog()), sink.Rate})
	}
	s.latest.status, s.latest.history = &status, history
}

// requestRefresh requests a sample now, and returns a channel that is closed when it has been taken.
func (s *sampler) requestRefresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.refreshSignal <- struct{}{}:
	default:
	}
	return s.nextDone
}

func (s *sampler) getSnapshot() snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// waitBriefly blocks until done is closed or backgroundWaitTimeout elapses.
func waitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(backgroundWaitTimeout):
	}
}
