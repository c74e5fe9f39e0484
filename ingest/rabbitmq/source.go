package rabbitmq

import (
	"context"
	"errors"
	"log/slog"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest"
	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
)

// SourceName is the value of relay.events.source for messages of the live and dead-letter queues.
const SourceName = "rabbitmq"

// Source receives from the live queue.
type Source struct {
	broker *Broker
	db     *postgres.DB
	log    *slog.Logger
	health *ingest.Health
}

// NewSource returns the source for the live queue. db holds the epoch and watermarks that preserve
// queue order from one consumer to the next.
func (b *Broker) NewSource(db *postgres.DB, log *slog.Logger) *Source {
	return &Source{broker: b, db: db, log: log.With("source", SourceName), health: ingest.NewHealth(SourceName)}
}

// Health implements ingest.MonitoredSource.
func (s *Source) Health() *ingest.Health { return s.health }

// Receive implements ingest.Source. It reconnects until ctx is canceled, and fails only with an
// *apperror.ConfigError.
func (s *Source) Receive(ctx context.Context, submit ingest.Submit) (configErr error) {
	for ctx.Err() == nil && configErr == nil {
		_ = backoff.Retry(ctx, s.log, "receive", func() error {
			var counts OutcomeCounts
			err := s.connectAndConsume(ctx, submit, &counts)
			if counts.Total() > 0 {
				s.health.RecordResult(nil)
			}
			s.health.RecordResult(err)
			switch {
			case isConfigError(err):
				configErr = err
			case counts.Total() == 0:
				return err
			case ctx.Err() == nil: // messages were stored, so returning nil resets the backoff
				s.log.Warn("reconnecting", "error", err)
			}
			return nil
		})
	}
	return configErr
}

func (s *Source) connectAndConsume(ctx context.Context, submit ingest.Submit, counts *OutcomeCounts) error {
	config, queueKey := s.broker.config, s.broker.formatLiveQueueKey()
	// Postgres is checked first, because each delivery that cannot be stored counts toward the delivery limit.
	if err := registerQueue(ctx, s.db, queueKey); err != nil {
		return err
	}
	conn, err := s.broker.connect(ctx, ackGracePeriod)
	if err != nil {
		return err
	}
	defer conn.close()
	if config.Declare {
		// The exchange is recorded before it is created, so that checkExchange never assumes that publishers use it.
		if hasReplyCode(conn.inspectExchange(config.Exchange), amqp.NotFound) {
			if err := recordCreatedExchange(ctx, s.db, queueKey, config.Exchange); err != nil {
				return err
			}
		}
		if err := s.broker.declareTopology(conn); err != nil {
			return err
		}
	}
	s.log.Info("receiving", "queue", config.Queue)
	defer s.health.WatchConnection()()
	c := consumer{
		broker: s.broker, db: s.db, log: s.log, queue: config.Queue,
		assignTimestamps: assignLiveTimestamps, mapPriority: s.broker.selectPriorityMapper(conn), counts: counts,
	}
	return c.consume(ctx, conn, submit)
}

func isConfigError(err error) bool {
	_, ok := errors.AsType[*apperror.ConfigError](err)
	return ok
}
