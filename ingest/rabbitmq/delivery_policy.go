package rabbitmq

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"
	"uuid"

	"indexrelay/ingest"
	"indexrelay/outbox"
)

// deliveryPolicy is the outbox.Policy of one delivery. Its message id comes from the publisher and
// need not be unique, so a message that repeats a stored one may still be a new event.
type deliveryPolicy struct {
	outbox.DefaultPolicy
	// publishedAfter is the earliest publish time that its timestamp allows; zero if it has none.
	publishedAfter time.Time
	// isRedelivered and isDeadLettered say that this same message may be stored already.
	isRedelivered, isDeadLettered bool
	// batch, if set, holds the redelivered messages that arrived with this one.
	batch redeliveredBatch
	// drained is a position up to which all messages were published before this one.
	drained outbox.Order
}

// Values of deliveryPolicy.drained for a message that priority may, or may not, have reordered.
var (
	neverDrained  = outbox.Order{Epoch: math.MinInt64}
	alwaysDrained = outbox.Order{Epoch: math.MaxInt64}
)

// redeliveredBatch maps a message's content to the last sequence number at which it occurs.
type redeliveredBatch map[uint64]int64

// add records a message. Sequence numbers must increase.
func (b redeliveredBatch) add(digest uuid.UUID, seq int64) { b[getContentDigest(digest)] = seq }

func getContentDigest(id uuid.UUID) uint64 {
	return binary.BigEndian.Uint64(id[:outbox.ContentDigestLen])
}

// priorityFlag is set in a sequence number whose low byte is a priority.
const priorityFlag = 1 << 62

// encodeSeq returns the sequence number of a delivery, which carries its priority into the order key.
func encodeSeq(deliveryTag uint64, priority uint8) int64 {
	return priorityFlag | int64(deliveryTag)<<8 | int64(priority)
}

// isFromQueue relies on drains adding a large negative offset, and on no other source using either range.
func isFromQueue(o outbox.Order) bool {
	return o.Epoch > 0 && o.Epoch <= outbox.MaxConsumerEpoch || o.Epoch < -outbox.MaxConsumerEpoch
}

func hasPriority(o outbox.Order) bool { return isFromQueue(o) && o.Seq&priorityFlag != 0 }

// PriorityReason is the rejection reason of a message whose order was lost to message priorities.
const PriorityReason = "priority: order unknown, as the product has a message of another priority in the same backlog; " +
	"send version or updated_at, or use one priority"

// RestorePolicy prepares the origin of a rejected message for another append. It changes only one
// that came from a queue. With acceptUnknownOrder, priorities do not get it rejected again.
func RestorePolicy(origin *outbox.Origin, acceptUnknownOrder bool) {
	if !hasPriority(origin.Order) {
		return
	}
	policy := &deliveryPolicy{drained: neverDrained}
	if acceptUnknownOrder {
		policy.drained = alwaysDrained
	}
	origin.Policy, origin.MayRecur = policy, true
}

// getPolicy returns the policy that buildMessages gave to a message.
func getPolicy(message ingest.Message) *deliveryPolicy { return message.Policy.(*deliveryPolicy) }

// Admit implements outbox.Policy.
func (d *deliveryPolicy) Admit(product *outbox.Product, event *outbox.Event, matches outbox.Matches) outbox.Admission {
	if d.isRepeat(product, event, matches.IsStored) {
		return outbox.Admission{}
	} else if d.hasUnknownOrder(product.LatestEvents, event) {
		return outbox.Admission{RejectionReason: PriorityReason}
	}
	return outbox.Admission{Key: outbox.NewOrderKey(event)}
}

// isRepeat reports whether a message changes nothing. A message that equals a stored one and is a
// new event gets an id of its own.
func (d *deliveryPolicy) isRepeat(p *outbox.Product, event *outbox.Event, isStored bool) bool {
	latest, current := p.LatestOfSameKind(event), p.Current()
	if latest.HasContentOf(event) && bytes.Equal(latest, current) {
		// The order key still advances, or a dead letter from between the two would win.
		advanced := *event
		advanced.ID = latest.EventID()
		p.ApplyEvent(outbox.NewOrderKey(&advanced))
		return true
	}
	if !isStored {
		return false
	}
	if current != nil && (!outbox.NewOrderKey(event).IsAfter(latest) || d.mayPrecede(event.Order, current)) {
		return true
	}
	event.ID = outbox.DeriveEventID(event.ID, event.Order)
	return false
}

// mayPrecede reports whether a redelivery at that position may be older than the current event,
// although its order key is greater.
func (d *deliveryPolicy) mayPrecede(position outbox.Order, current outbox.OrderKey) bool {
	switch {
	case d.batch[getContentDigest(current.EventID())] > position.Seq:
		return true
	case !d.publishedAfter.IsZero():
		return false
	case d.isDeadLettered:
		// Only an order key that has a priority was advanced when its message was redelivered.
		return !hasPriority(current.Order())
	}
	// A later event of the same queue would be redelivered too, and one of another source would not.
	return d.isRedelivered && !isFromQueue(current.Order())
}

// hasUnknownOrder reports whether a queue's message would replace the current event by delivery
// order alone, when the broker may have reordered the two.
func (d *deliveryPolicy) hasUnknownOrder(stored outbox.LatestEvents, event *outbox.Event) bool {
	current := stored.Current()
	if current == nil {
		return false
	}
	previous := current.Order()
	if !hasPriority(previous) || !hasPriority(event.Order) || uint8(previous.Seq) == uint8(event.Order.Seq) ||
		previous.Compare(d.drained) <= 0 || current.IsDelete() && event.Deleted {
		return false
	}
	key := outbox.NewOrderKey(event)
	if !bytes.Equal(stored.CurrentWith(key), key) {
		return false
	}
	if _, criterion := key.Compare(current); criterion == outbox.ByVersion {
		return false
	}
	if event.UpdatedAt != nil {
		return !event.UpdatedAt.After(current.Time())
	}
	return d.publishedAfter.IsZero() || !d.publishedAfter.After(current.Time())
}
