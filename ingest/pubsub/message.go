package pubsub

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2"

	"indexrelay/ingest"
	"indexrelay/outbox"
)

func convertMessage(m *pubsub.Message) ingest.Message {
	body := m.Data
	m.Data = nil // the client keeps m until it is acked
	return ingest.Message{Origin: buildOrigin(m), Body: body, Recycle: recycleBuffer, Done: func(result ingest.Result) {
		if result.Stored() {
			m.Ack()
		} else {
			m.Nack()
		}
	}}
}

const originalPublishTimeAttribute = "CloudPubSubDeadLetterSourceTopicPublishTime"

func buildOrigin(m *pubsub.Message) outbox.Origin {
	origin := outbox.Origin{
		Source:      SourceName,
		MessageID:   m.ID,
		SourceTime:  m.PublishTime,
		TraceParent: cmp.Or(m.Attributes["traceparent"], m.Attributes["googclient_traceparent"]),
	}
	if text, deadLettered := m.Attributes[originalPublishTimeAttribute]; deadLettered {
		if originalTime, err := time.Parse(time.RFC3339, text); err == nil && !originalTime.After(m.PublishTime) {
			// Dead-lettering assigned a new id, unrelated to the publish order, so Order stays zero and loses ties.
			origin.SourceTime = originalTime
			return origin
		}
	}
	if policy := newTiePolicy(m); policy != nil {
		origin.Policy = policy // it replaces Order, which only a rejection keeps
		origin.Order = outbox.Order{Epoch: rejectedKeyedEpoch, Seq: readDeliveryClock()}
	} else {
		origin.Order.Seq = parseMessageID(m.ID)
	}
	return origin
}

// parseMessageID returns 0 for an id that is not a number. Google's test server adds the prefix "m".
func parseMessageID(id string) int64 {
	number, _ := strconv.ParseInt(strings.TrimPrefix(id, "m"), 10, 64)
	return number
}
