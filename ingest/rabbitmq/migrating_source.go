package rabbitmq

import (
	"context"
	"errors"
	"sync"

	"indexrelay/ingest"
	"indexrelay/internal/backoff"
)

type migratingSource struct {
	*Source
	drainer   *Drainer
	migration Migration
}

// WithMigration returns a source that runs a validated migration concurrently with s.Receive.
func (s *Source) WithMigration(drainer *Drainer, migration Migration) ingest.MonitoredSource {
	return migratingSource{Source: s, drainer: drainer, migration: migration}
}

func (s migratingSource) Receive(ctx context.Context, submit ingest.Submit) error {
	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group.Go(func() { s.retryMigration(ctx) })
	return s.Source.Receive(ctx, submit)
}

// retryMigration retries until the migration succeeds or fails with an error that an operator must resolve.
func (s migratingSource) retryMigration(ctx context.Context) {
	_ = backoff.Retry(ctx, s.drainer.Log, "migrate", func() error {
		_, err := s.drainer.Migrate(ctx, s.migration)
		// Retrying errStillArriving would hit an idle interval, and delete a queue that still has a publisher.
		if errors.Is(err, errStillArriving) || isConfigError(err) {
			s.drainer.Log.Error("the migration stopped", "error", err)
			return nil
		}
		return err
	})
}
