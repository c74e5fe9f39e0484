package pubsub

import (
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// successorsAttribute passes annotateOrder's result through Google's client, as ",id,id,". Pub/Sub
// reserves the prefix goog, so no publisher can set it.
const successorsAttribute = "goog_indexrelay_successors"

// rejectedKeyedEpoch makes a keyed message that is rejected and then retried lose its ties with
// stored events. Among such messages, readDeliveryClock gives the order.
const rejectedKeyedEpoch = -1

var startTime = time.Now()

// readDeliveryClock returns the Unix time in nanoseconds, from the monotonic clock.
func readDeliveryClock() int64 { return startTime.UnixNano() + int64(time.Since(startTime)) }

// annotateOrder lists, on each keyed message of an ordered subscription, the messages that follow it
// in the response with the same key and publish time. Only within a response is delivery order
// certain to be publish order: between two responses, a seek may have rewound the subscription.
func annotateOrder(received []*pubsubpb.ReceivedMessage) {
	type tieKey struct {
		orderingKey string
		publishTime time.Time
	}
	ties := map[tieKey][]*pubsubpb.PubsubMessage{}
	for _, receivedMessage := range received {
		if m := receivedMessage.GetMessage(); m.GetOrderingKey() != "" {
			group := tieKey{m.GetOrderingKey(), m.GetPublishTime().AsTime()}
			ties[group] = append(ties[group], m)
		}
	}
	for _, messages := range ties {
		var ids []byte
		for _, m := range messages {
			ids = append(strconv.AppendInt(ids, parseMessageID(m.GetMessageId()), 10), ',')
		}
		successors := "," + string(ids)
		for _, m := range messages {
			successors = successors[1+strings.IndexByte(successors[1:], ','):]
			if m.Attributes == nil {
				m.Attributes = map[string]string{}
			}
			m.Attributes[successorsAttribute] = successors
		}
	}
}

// newTiePolicy returns nil for a message that is not delivered in order.
func newTiePolicy(m *pubsub.Message) *tiePolicy {
	successors, ordered := m.Attributes[successorsAttribute]
	if !ordered {
		return nil
	}
	return &tiePolicy{messageNumber: parseMessageID(m.ID), precedes: func(number int64) bool {
		return number != 0 && strings.Contains(successors, ","+strconv.FormatInt(number, 10)+",")
	}}
}
