package workers

import (
	"context"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/outbox/registry"
)

// registerSink runs before the first request to the sink, so that rows accumulate while it is unavailable.
func (s *Supervisor) registerSink(ctx context.Context) error {
	var stored registry.Sink
	_ = backoff.Retry(ctx, s.log, "register", func() (err error) {
		stored, err = registry.RegisterSink(ctx, s.db, s.spec)
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	if stored.Identity == "" && !stored.Equal(s.spec) {
		// Nothing has been written under the registered spec, so correcting it needs no rebuild.
		_ = backoff.Retry(ctx, s.log, "register", func() (err error) {
			stored, err = registry.UpdateSinkSpec(ctx, s.db, s.spec)
			return err
		})
	}
	if ctx.Err() != nil {
		return nil
	}
	return s.checkSpec(stored)
}

// checkSpec returns a ConfigError unless stored has the configured spec, or had it before a rebuild.
func (s *Supervisor) checkSpec(stored registry.Sink) error {
	if stored.Equal(s.spec) || s.sink.Capabilities().Rebuilder != nil && stored.HasHadSpec(s.spec) {
		return nil
	}
	return apperror.NewConfigError("sink %q is %s, but this worker is set to %s. Change it with `indexrelay rebuild %s`, or make a second sink with SINK_NAME and an index or collection of its own",
		s.spec.Name, stored.Describe(), s.spec.Describe(), s.spec.Name)
}
