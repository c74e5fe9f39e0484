package rabbitmq

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/ingest"
)

// maxTimestampLead is how far a timestamp may be ahead of Postgres's clock. A message beyond it is
// treated as undated, that is, as having no timestamp; otherwise it would supersede every later one.
const maxTimestampLead = time.Minute

// timestampAssigner sets Source and SourceTime of messages[i] from deliveries[i].
type timestampAssigner func(ctx context.Context, epoch *consumerEpoch, deliveries []amqp.Delivery, messages []ingest.Message) error

// assignLiveTimestamps is the live queue's timestampAssigner. An undated message gets its arrival time.
func assignLiveTimestamps(_ context.Context, epoch *consumerEpoch, deliveries []amqp.Delivery, messages []ingest.Message) error {
	now := epoch.estimateDatabaseTime()
	epoch.updateWatermarks(func(w *watermarks) {
		for i := range deliveries {
			messages[i].Source, messages[i].SourceTime = SourceName, w.assignSourceTime(&deliveries[i], now, now)
		}
	})
	return nil
}

// readPublishInterval returns the earliest and latest publish time that the delivery's timestamp allows.
func readPublishInterval(delivery *amqp.Delivery, now time.Time) (from, to time.Time, isDated bool) {
	if ms, ok := delivery.Headers["timestamp_in_ms"].(int64); ok && ms > 0 && ms <= now.Add(maxTimestampLead).UnixMilli() {
		return time.UnixMilli(ms), time.UnixMilli(ms), true
	}
	if seconds := delivery.Timestamp.Unix(); seconds > 0 && seconds <= now.Add(maxTimestampLead).Unix() {
		return delivery.Timestamp, delivery.Timestamp.Add(time.Second - time.Microsecond), true
	}
	return from, to, false
}

// assignSourceTime advances w, and returns a source time that is not before that of any earlier message
// in the queue, unless both messages have timestamps in the opposite order. outbox.Order breaks ties.
func (w *watermarks) assignSourceTime(delivery *amqp.Delivery, now, undatedTime time.Time) (sourceTime time.Time) {
	if from, to, isDated := readPublishInterval(delivery, now); isDated {
		// floor applies because, in a backlog, an earlier undated message's arrival time is after this timestamp.
		sourceTime = maxTime(w.floor, maxTime(from, minTime(w.latest, to)))
		w.dated = true
	} else {
		sourceTime = maxTime(w.floor, maxTime(w.latest, undatedTime))
		w.floor = sourceTime
	}
	w.earliest, w.latest = minTime(w.earliest, sourceTime), maxTime(w.latest, sourceTime)
	return sourceTime
}

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func minTime(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
