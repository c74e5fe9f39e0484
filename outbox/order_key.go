package outbox

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
	"uuid"
)

// OrderKey orders the events of one kind, versioned or unversioned: the greater bytes win. Its
// layout is stored in relay.products and cannot change without a migration:
//
//	version (8, versioned events only) | time: seconds (8), nanoseconds (4) | source time (8) |
//	source order (16) | deleted (1) | event id (16) | size (4)
//
// The last three parts break remaining ties, and let a stored event become current without being read.
type OrderKey []byte

const (
	versionLen     = 8
	timeLen        = 12
	orderLen       = 16
	tailLen        = 1 + 16 + 4
	unversionedLen = timeLen + 8 + orderLen + tailLen
	signBit        = 1 << 63
)

// NewOrderKey returns the key of an event.
func NewOrderKey(e *Event) OrderKey { return NewOrderKeyAt(e, e.Order) }

// NewOrderKeyAt is NewOrderKey with order in place of the event's own.
func NewOrderKeyAt(e *Event, order Order) OrderKey {
	key := make(OrderKey, 0, versionLen+unversionedLen)
	if e.Version != nil {
		key = appendOrdered(key, *e.Version)
	}
	key = appendOrdered(key, e.Time().Unix())
	key = binary.BigEndian.AppendUint32(key, uint32(e.Time().Nanosecond()))
	key = appendOrdered(key, e.SourceTime.UnixMicro())
	key = appendOrdered(appendOrdered(key, order.Epoch), order.Seq)
	key = append(key, encodeBool(e.Deleted))
	key = append(key, e.ID[:]...)
	return binary.BigEndian.AppendUint32(key, uint32(e.Size()))
}

// appendOrdered flips the sign bit, so that byte order is numeric order.
func appendOrdered(key OrderKey, n int64) OrderKey {
	return binary.BigEndian.AppendUint64(key, uint64(n)^signBit)
}

func readOrdered(encoded []byte) int64 { return int64(binary.BigEndian.Uint64(encoded) ^ signBit) }

func encodeBool(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// IsVersioned reports whether the event has a version.
func (k OrderKey) IsVersioned() bool { return len(k) > unversionedLen }

// IsDelete reports whether the event is a delete.
func (k OrderKey) IsDelete() bool { return k[len(k)-tailLen] == 1 }

// EventID returns the event's id, or the nil UUID for a nil key.
func (k OrderKey) EventID() uuid.UUID {
	if k == nil {
		return uuid.Nil()
	}
	return uuid.UUID(k[len(k)-tailLen+1:])
}

// Time returns the event's time as it is ordered, which a repeated message may have advanced.
func (k OrderKey) Time() time.Time {
	encoded := k.withoutVersion()
	return time.Unix(readOrdered(encoded), int64(binary.BigEndian.Uint32(encoded[8:])))
}

// Order returns the event's position in its source.
func (k OrderKey) Order() Order {
	encoded := k[len(k.VersionAndTimes()):]
	return Order{Epoch: readOrdered(encoded), Seq: readOrdered(encoded[8:])}
}

// VersionAndTimes returns the prefix that precedes the source order.
func (k OrderKey) VersionAndTimes() OrderKey { return k[:len(k)-orderLen-tailLen] }

// HasContentOf reports whether the key's event has the same content digest as e. A nil key has none.
func (k OrderKey) HasContentOf(e *Event) bool {
	id := k.EventID()
	return k != nil && bytes.Equal(id[:ContentDigestLen], e.ID[:ContentDigestLen])
}

func (k OrderKey) withoutVersion() OrderKey { return k[max(0, len(k)-unversionedLen):] }
func (k OrderKey) size() int32              { return int32(binary.BigEndian.Uint32(k[len(k)-4:])) }

// forgottenPrefix starts the lowest possible key.
var forgottenPrefix = make(OrderKey, unversionedLen-tailLen)

func (k OrderKey) toForgotten() OrderKey { return slices.Concat(forgottenPrefix, k[len(k)-tailLen:]) }

// IsForgotten reports whether ForgetProduct has ordered the event below all others.
func (k OrderKey) IsForgotten() bool { return bytes.HasPrefix(k, forgottenPrefix) }

// Criterion is the part of two order keys that decides between them.
type Criterion int

// The criteria, in the order in which they apply.
const (
	ByVersion Criterion = iota
	ByTime
	BySourceOrder
)

// Compare returns the sign of k minus other, and the criterion that decided it. Versions count only
// if both events have one. A nil key is the lowest.
func (k OrderKey) Compare(other OrderKey) (sign int, criterion Criterion) {
	if k.IsVersioned() && other.IsVersioned() {
		if sign = bytes.Compare(k[:versionLen], other[:versionLen]); sign != 0 {
			return sign, ByVersion
		}
	}
	k, other = k.withoutVersion(), other.withoutVersion()
	if criterion = ByTime; k != nil && bytes.HasPrefix(other, k[:timeLen]) {
		criterion = BySourceOrder
	}
	return bytes.Compare(k, other), criterion
}

// IsAfter reports whether k wins over other.
func (k OrderKey) IsAfter(other OrderKey) bool {
	sign, _ := k.Compare(other)
	return sign > 0
}

// LatestEvents holds a product's greatest key of each kind. Each is a maximum, so neither arrival
// order nor duplicates matter. A single maximum would not do, since Compare is not transitive across
// kinds: version 1, an unversioned delete and a late version 2 would bring the product back.
type LatestEvents struct {
	Versioned, Unversioned OrderKey
}

// ApplyEvent records key, and returns the key that can no longer become current, if there is one.
func (l *LatestEvents) ApplyEvent(key OrderKey) (supersededKey OrderKey) {
	latest := &l.Unversioned
	if key.IsVersioned() {
		latest = &l.Versioned
	}
	switch sign, _ := key.Compare(*latest); sign {
	case 1:
		supersededKey, *latest = *latest, key
	case -1:
		supersededKey = key
	}
	return supersededKey
}

// Current returns the later of the two keys, or nil for a product with no event.
func (l LatestEvents) Current() OrderKey {
	if l.Versioned.IsAfter(l.Unversioned) {
		return l.Versioned
	}
	return l.Unversioned
}

// CurrentWith returns what Current would after ApplyEvent(key).
func (l LatestEvents) CurrentWith(key OrderKey) OrderKey {
	l.ApplyEvent(key)
	return l.Current()
}

// LatestOfSameKind returns the key that e competes with first, or nil.
func (l LatestEvents) LatestOfSameKind(e *Event) OrderKey {
	if e.Version != nil {
		return l.Versioned
	}
	return l.Unversioned
}

// IsWellFormed is false for a row of relay.products that was edited by hand.
func (l LatestEvents) IsWellFormed() bool {
	return (l.Versioned != nil || l.Unversioned != nil) &&
		(l.Versioned == nil || len(l.Versioned) == versionLen+unversionedLen) && (l.Unversioned == nil || len(l.Unversioned) == unversionedLen)
}
