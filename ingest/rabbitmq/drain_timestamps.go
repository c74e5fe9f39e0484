package rabbitmq

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// migratedSourceName is the source of migrated messages in relay.events. It differs from SourceName
// so that a message routed to both queues is not deduplicated, and keeps its position in the live queue.
const migratedSourceName = "rabbitmq-migrated"

const (
	// maxBrokerClockSkew is how far the broker's clock may be ahead of Postgres's without affecting a replay.
	maxBrokerClockSkew = 5 * time.Second
	// The offsets are added to the epochs of drained messages, so that a live message wins at equal source times.
	oldQueueEpochOffset   = -1 << 62
	deadLetterEpochOffset = -1 << 61
)

// newDeadLetterAssigner assigns each source time independently, because messages need not be
// dead-lettered in queue order.
func (d *Drainer) newDeadLetterAssigner() timestampAssigner {
	cache := replayTimestampCache{drainer: d}
	return func(ctx context.Context, epoch *consumerEpoch, deliveries []amqp.Delivery, messages []ingest.Message) (err error) {
		now := epoch.estimateDatabaseTime()
		for i := range deliveries {
			sourceTime, _, isDated := readPublishInterval(&deliveries[i], now)
			if !isDated {
				if sourceTime, err = cache.getTimestamp(ctx, readDeadLetterTime(&deliveries[i], d.Broker.config.Queue)); err != nil {
					return err
				}
			}
			messages[i].Source, messages[i].SourceTime = SourceName, sourceTime
			messages[i].Order.Epoch += deadLetterEpochOffset
			getPolicy(messages[i]).isDeadLettered, getPolicy(messages[i]).drained = true, outbox.Order{Epoch: deadLetterEpochOffset}
		}
		return nil
	}
}

// newOldQueueAssigner preserves the old queue's order, and orders its undated messages before all
// messages of the live queue.
func (d *Drainer) newOldQueueAssigner(ignoresPriority bool) timestampAssigner {
	drained := outbox.Order{Epoch: oldQueueEpochOffset} // the whole queue is one backlog
	if ignoresPriority {
		drained = alwaysDrained
	}
	cache := replayTimestampCache{drainer: d}
	return func(ctx context.Context, epoch *consumerEpoch, deliveries []amqp.Delivery, messages []ingest.Message) (err error) {
		now := epoch.estimateDatabaseTime()
		for i := range deliveries {
			var undatedTime time.Time
			if _, _, isDated := readPublishInterval(&deliveries[i], now); !isDated {
				if undatedTime, err = cache.getTimestamp(ctx, time.Time{}); err != nil {
					return err
				}
			}
			epoch.updateWatermarks(func(w *watermarks) {
				messages[i].SourceTime = w.assignSourceTime(&deliveries[i], now, undatedTime)
			})
			messages[i].Source = migratedSourceName
			messages[i].Order.Epoch += oldQueueEpochOffset
			getPolicy(messages[i]).drained = drained
		}
		return nil
	}
}

// readDeadLetterTime returns a time at which a dead-lettered message was still at the head of queue,
// so that no later message had been acked. It returns the zero time if that is unknown: for example,
// later messages may have been acked while another consumer held this one and then rejected it.
func readDeadLetterTime(delivery *amqp.Delivery, queue string) time.Time {
	deaths, _ := delivery.Headers["x-death"].([]any)
	if len(deaths) != 1 {
		return time.Time{}
	}
	death, _ := deaths[0].(amqp.Table)
	deadLetteredAt, hasTime := death["time"].(time.Time)
	if !hasTime || death["queue"] != queue || death["count"] != int64(1) || death["reason"] == "rejected" {
		return time.Time{}
	}
	return deadLetteredAt.Add(-maxBrokerClockSkew)
}

// replayTimestampCache holds the last result of assignReplayTimestamp, so that consecutive undated
// messages with the same deadLetteredAt need one query.
type replayTimestampCache struct {
	drainer                   *Drainer
	deadLetteredAt, timestamp time.Time
}

func (c *replayTimestampCache) getTimestamp(ctx context.Context, deadLetteredAt time.Time) (time.Time, error) {
	if !c.timestamp.IsZero() && c.deadLetteredAt.Equal(deadLetteredAt) {
		return c.timestamp, nil
	}
	c.deadLetteredAt = deadLetteredAt
	err := backoff.Retry(ctx, c.drainer.Log, "commit", func() (err error) {
		c.timestamp, err = assignReplayTimestamp(ctx, c.drainer.DB, c.drainer.Broker.formatLiveQueueKey(), deadLetteredAt)
		return err
	})
	return c.timestamp, err
}

// assignReplayTimestamp returns the source time of an undated message that was not consumed from the
// live queue, and raises that queue's floor to it. The time precedes all of the queue's messages. If
// none of those had a timestamp, it may be as late as deadLetteredAt, since later messages have later times.
func assignReplayTimestamp(ctx context.Context, db *postgres.DB, queueKey string, deadLetteredAt time.Time) (timestamp time.Time, err error) {
	const timestampSQL = "greatest(date_trunc('second', earliest), CASE WHEN NOT dated THEN least($2::timestamptz, now()) END)"
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue("UPDATE relay.broker_queues SET floor = greatest(floor, "+timestampSQL+") WHERE name = $1 RETURNING "+timestampSQL,
		queueKey, deadLetteredAt).QueryRow(func(row pgx.Row) error { return row.Scan(&timestamp) })
	if err := db.Commit(ctx, batch); err != nil {
		return timestamp, fmt.Errorf("assign a timestamp to an undated message: %w", err)
	}
	return timestamp, nil
}
