package outbox

import "uuid"

// Policy holds a source's own rules for duplicates and ties. Append calls its methods under the
// product's lock, for one event after another in batch order. It calls them again whenever it
// retries a transaction.
type Policy interface {
	// NeedsCopies reports whether Admit needs Matches.Copies, which costs a query.
	NeedsCopies(product *Product, event *Event) bool
	// Admit decides whether to store the event. It may change the event and the product.
	Admit(product *Product, event *Event, matches Matches) Admission
	// AdjustOutcome may replace the event's outcome once the whole batch is applied.
	AdjustOutcome(product *Product, event *Event, outcome AppendOutcome) AppendOutcome
}

// Matches describes the stored events that resemble a new one.
type Matches struct {
	// IsStored says that an event with its id was stored before, or earlier in this batch.
	IsStored bool
	// Copies are the ids of the product's stored events that have its content digest.
	Copies []uuid.UUID
}

// Admission is the decision on one event. The zero value skips it as a duplicate.
type Admission struct {
	// Key is the order key under which to store the event.
	Key OrderKey
	// RejectionReason, if set, stores the message in relay.rejected instead.
	RejectionReason string
}

// DefaultPolicy stores every event whose id is new. Embed it to override single methods.
type DefaultPolicy struct{}

// NeedsCopies implements Policy.
func (DefaultPolicy) NeedsCopies(*Product, *Event) bool { return false }

// Admit implements Policy.
func (DefaultPolicy) Admit(_ *Product, event *Event, matches Matches) Admission {
	if matches.IsStored {
		return Admission{}
	}
	return Admission{Key: NewOrderKey(event)}
}

// AdjustOutcome implements Policy.
func (DefaultPolicy) AdjustOutcome(_ *Product, _ *Event, outcome AppendOutcome) AppendOutcome {
	return outcome
}

func (e *Event) getPolicy() Policy {
	if e.Policy != nil {
		return e.Policy
	}
	return DefaultPolicy{}
}
