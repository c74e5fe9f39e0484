package outbox

import (
	"cmp"
	"encoding/binary"
	"time"
	"uuid"

	"github.com/zeebo/xxh3"

	"indexrelay/document"
	"indexrelay/internal/postgres"
)

// These values of Origin.Source are not brokers.
const (
	// FileSource marks imported records.
	FileSource = "file"
	// SinksSource marks events that were loaded from the sinks.
	SinksSource = "sinks"
)

// Order is a message's position in its source, which breaks ties of time.
type Order struct {
	// Epoch separates runs whose Seq restarts, such as imports.
	Epoch int64
	Seq   int64
}

// MaxConsumerEpoch is the highest Order.Epoch that a queue's consumer may use. The ranges keep the
// sources' order keys distinguishable: ordering keys start above it, and imports use a Unix time in microseconds.
const MaxConsumerEpoch = 1 << 40

// Compare orders by Epoch, then by Seq.
func (o Order) Compare(other Order) int {
	return cmp.Or(cmp.Compare(o.Epoch, other.Epoch), cmp.Compare(o.Seq, other.Seq))
}

// Origin says where a message came from.
type Origin struct {
	Source    string
	MessageID string
	// SourceTime is when the source first had the message; a replay keeps it.
	SourceTime time.Time
	Order      Order
	// TraceParent is the publisher's W3C trace context, if any.
	TraceParent string
	// Checkpoint, if set, is saved in the transaction that stores the event.
	Checkpoint Checkpoint
	// Policy, if set, replaces DefaultPolicy for this event.
	Policy Policy
	// MayRecur says that a message with the same id can be a new event, so its row in relay.rejected
	// must have its latest position.
	MayRecur bool
}

// Event is a valid message.
type Event struct {
	// ID is the same for a message and its duplicates.
	ID uuid.UUID
	Origin
	document.Event
	// Background gives its delivery a lower priority than live changes.
	Background bool
	// Raw must not change until Append returns.
	Raw RawMessage
	// RejectionReason is set by Append if the outcome is OutcomeRejected.
	RejectionReason string
}

// Time returns UpdatedAt if it is set, and otherwise SourceTime.
func (e *Event) Time() time.Time {
	if e.UpdatedAt != nil {
		return *e.UpdatedAt
	}
	return e.SourceTime
}

// ContentDigestLen is the length of the prefix of an event id that depends only on the content.
const ContentDigestLen = 8

// DeriveEventID returns the id of the same content at that position.
func DeriveEventID(id uuid.UUID, position Order) uuid.UUID {
	binary.BigEndian.PutUint64(id[ContentDigestLen:], xxh3.Hash(appendOrdered(appendOrdered(nil, position.Epoch), position.Seq)))
	return id
}

// AppendOutcome is the result of Append for one event, as of the commit that stored it.
type AppendOutcome string

// The values are metric labels.
const (
	OutcomeCurrent    AppendOutcome = "current"
	OutcomeSuperseded AppendOutcome = "superseded"
	OutcomeDuplicate  AppendOutcome = "duplicate"
	OutcomeRejected   AppendOutcome = "rejected"
	// OutcomeOlderThanStored is for an imported record that lost to an event from outside its import.
	OutcomeOlderThanStored AppendOutcome = "kept"
	// OutcomeStaleEpoch means that the event was not stored; see StaleEpochError.
	OutcomeStaleEpoch AppendOutcome = "returned"
)

// These bound what both an order key and timestamptz can hold.
var (
	MinSourceTime = time.Date(-4000, 1, 1, 0, 0, 0, 0, time.UTC)
	maxSourceTime = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
)

// sanitize returns a copy that has no value which Postgres would refuse.
func (o Origin) sanitize() Origin {
	o.MessageID, o.TraceParent = postgres.SanitizeText(o.MessageID), postgres.SanitizeText(o.TraceParent)
	if o.SourceTime.Before(MinSourceTime) {
		o.SourceTime = MinSourceTime
	} else if o.SourceTime.After(maxSourceTime) {
		o.SourceTime = maxSourceTime
	}
	return o
}
