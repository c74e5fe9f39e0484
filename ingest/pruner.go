package ingest

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

const pruneBatchSize = 1000

// Pruner prunes superseded events. Any number may run.
type Pruner struct {
	Retention time.Duration `name:"retention" env:"RETENTION" default:"168h" help:"How long a superseded event is kept."`
}

// Validate returns an error for a setting that is out of range.
func (p Pruner) Validate() error {
	if p.Retention <= 0 {
		return fmt.Errorf("RETENTION=%s is out of range: expected a positive duration, such as 168h", p.Retention)
	}
	return nil
}

// Run prunes in small batches until ctx ends.
func (p Pruner) Run(ctx context.Context, db *postgres.DB, log *slog.Logger) {
	idleInterval := min(max(p.Retention/2, time.Second), 30*time.Second)
	for wait := idleInterval; backoff.Sleep(ctx, backoff.Jitter(wait)); {
		pruned, err := outbox.PruneEvents(ctx, db, p.Retention, pruneBatchSize)
		if err != nil && ctx.Err() == nil {
			log.Warn("pruning failed", "error", err)
		}
		if wait = idleInterval; pruned == pruneBatchSize {
			wait = 10 * time.Millisecond
		}
	}
}
