package rabbitmq

import (
	"crypto/md5"
	"fmt"
	"testing"
	"time"

	"indexrelay/outbox"
	"indexrelay/tests/relaytest"
)

// Under schema 6, a queue's order key held the bare delivery tag, and a redelivery did not advance it.
func TestDeliveryPolicy_MessagesStoredUnderSchema6(t *testing.T) {
	t.Parallel()
	db, _ := relaytest.NewDatabase(t)
	start := time.Now().Add(-time.Hour)
	appendEvents := func(t *testing.T, events ...*outbox.Event) {
		_, err := outbox.Append(t.Context(), db, events, nil)
		relaytest.Must(t, err)
	}
	build := func(product int, name string, second int, order outbox.Order, policy outbox.Policy) *outbox.Event {
		return &outbox.Event{
			ID: md5.Sum(fmt.Append(nil, product, name)), ProductID: relaytest.ID(product), Document: []byte(name),
			Origin: outbox.Origin{Source: "rabbitmq", SourceTime: start.Add(time.Duration(second) * time.Second), Order: order, Policy: policy},
		}
	}
	for product, c := range []struct {
		name     string
		delivery deliveryPolicy
		repeated []string
		expected string
	}{
		{"RedeliveryEndsOnTheLast", deliveryPolicy{isRedelivered: true}, []string{"A", "B"}, "B"},
		{"RepeatThatWasNeverStoredWins", deliveryPolicy{isRedelivered: true}, []string{"A"}, "A"},
		{"StoredDeadLetterLoses", deliveryPolicy{isDeadLettered: true}, []string{"A"}, "B"},
		{"DeadLettersKeepTheirOrder", deliveryPolicy{isDeadLettered: true}, []string{"A", "B", "A"}, "A"},
		{"DeliveryTagIsNotAPriority", deliveryPolicy{}, []string{"C"}, "C"},
	} {
		t.Run(c.name, func(t *testing.T) {
			appendEvents(t, build(product, "A", 0, outbox.Order{Epoch: 1, Seq: 1}, nil), build(product, "B", 1, outbox.Order{Epoch: 1, Seq: 2}, nil))
			for i, name := range c.repeated {
				appendEvents(t, build(product, name, 10+i, outbox.Order{Epoch: 2, Seq: encodeSeq(uint64(i+1), 0)}, &c.delivery))
			}
			items, err := outbox.ReadItems(t.Context(), db, outbox.ReadRequest{ProductIDs: []string{relaytest.ID(product)}})
			relaytest.Must(t, err)
			relaytest.Equal(t, "current event", string(items[0].Document), c.expected)
		})
	}
}
