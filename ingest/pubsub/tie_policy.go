package pubsub

import (
	"bytes"

	"indexrelay/outbox"
)

// tiePolicy is the outbox.Policy of a message that is delivered in publish order within an ordering key.
// A message id does not give that order, and no counter is shared by all ingesters, so ties are
// resolved under the product's lock: the event that is stored later wins. Duplicates never move.
type tiePolicy struct {
	outbox.DefaultPolicy
	// messageNumber is the numeric message id.
	messageNumber int64
	// precedes reports whether the broker is known to deliver that message after this one.
	precedes func(messageNumber int64) bool
}

// firstTieEpoch is the epoch of a keyed event; each event that wins a tie has the next one.
const firstTieEpoch = outbox.MaxConsumerEpoch + 1

// Admit implements outbox.Policy.
func (d *tiePolicy) Admit(product *outbox.Product, event *outbox.Event, matches outbox.Matches) outbox.Admission {
	if matches.IsStored {
		return outbox.Admission{}
	}
	return outbox.Admission{Key: d.resolveTie(product, event)}
}

// resolveTie returns the order key of an event that is not stored, and records the event that loses a tie.
func (d *tiePolicy) resolveTie(p *outbox.Product, event *outbox.Event) outbox.OrderKey {
	order := outbox.Order{Epoch: firstTieEpoch, Seq: d.messageNumber}
	key, latest := outbox.NewOrderKeyAt(event, order), p.LatestOfSameKind(event)
	if latest == nil || !bytes.Equal(key.VersionAndTimes(), latest.VersionAndTimes()) {
		return key
	}
	switch previous := latest.Order(); {
	case d.precedes(previous.Seq):
		// A replay after a restore: the database received the later message first.
		order.Epoch = min(previous.Epoch, firstTieEpoch) - 1
		p.RecordLostTie(event.ID)
	case previous.Epoch < firstTieEpoch:
		// The stored event has no record of the ties that it won, so only the message ids can be compared.
		order.Epoch = 0
	default:
		if !hasWonTie(p.Versioned) && !hasWonTie(p.Unversioned) {
			p.ClearLostTies()
		}
		order.Epoch = previous.Epoch + 1
		p.RecordLostTie(latest.EventID())
	}
	return outbox.NewOrderKeyAt(event, order)
}

func hasWonTie(key outbox.OrderKey) bool {
	return key != nil && key.Order().Epoch > firstTieEpoch && key.Order().Epoch < 2*firstTieEpoch
}
