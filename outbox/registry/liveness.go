package registry

import (
	"context"
	"time"
	"uuid"

	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
)

const (
	// heartbeatTimeout is the age at which a heartbeat no longer shows that its worker is running.
	// Workers send one every second.
	heartbeatTimeout      = 3 * time.Second
	heartbeatPollInterval = 100 * time.Millisecond
)

// Liveness is what the database records about a sink's workers.
type Liveness struct {
	// WorkerCount is relay.sink_workers.workers, which includes a killed worker for 10 s.
	WorkerCount int64
	// HeartbeatAge is the age of the sink's last heartbeat.
	HeartbeatAge time.Duration
	// HasConfigProblem means that a worker exited with a configuration error.
	HasConfigProblem bool
}

// HasLiveWorker reports whether a worker serves the sink. A recent heartbeat covers a worker that could
// not write its row in relay.workers, unless that heartbeat may be from a worker that has exited.
func (l Liveness) HasLiveWorker() bool {
	return l.WorkerCount > 0 || isHeartbeatRecent(l.HeartbeatAge) && !l.HasConfigProblem
}

func isHeartbeatRecent(age time.Duration) bool { return age < heartbeatTimeout }

// WaitForHeartbeat reports whether the sink gets a new heartbeat before the last one times out. Unlike
// HasLiveWorker, it is false for a worker that has just stopped. It blocks for up to heartbeatTimeout.
func WaitForHeartbeat(ctx context.Context, db *postgres.DB, name string) (bool, error) {
	for previousAge := time.Duration(0); ; backoff.Sleep(ctx, heartbeatPollInterval) {
		sink, err := GetSink(ctx, db, name)
		if err != nil || !isHeartbeatRecent(sink.HeartbeatAge) {
			return false, err
		} else if previousAge != 0 && sink.HeartbeatAge < previousAge {
			return true, nil
		}
		previousAge = sink.HeartbeatAge
	}
}

// IsFirstWorker reports whether the worker has the lowest id among its sink's workers with a recent
// heartbeat. That worker runs the sink's singleton jobs.
func IsFirstWorker(ctx context.Context, db *postgres.DB, sink string, id uuid.UUID) (bool, error) {
	row, err := db.QueryRow[struct{ IsFirst bool }](ctx, postgres.AsyncCommit, "compare worker ids", `
		SELECT NOT EXISTS (SELECT FROM relay.workers
			WHERE sink = $1 AND id < $2 AND refusal IS NULL AND seen_at > now() - $3::interval)`, sink, [16]byte(id), heartbeatTimeout)
	return row.IsFirst, err
}
