package file

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
	"uuid"

	"github.com/zeebo/xxh3"

	"indexrelay/outbox"
)

// undatedTime is the source time of a file of unknown age: before any time that an event can state,
// and after that of the events loaded from the sinks.
var undatedTime = time.Date(-3000, 1, 1, 0, 0, 0, 0, time.UTC)

// recordPolicy is the outbox.Policy of one imported record.
//
// A record has no message id, and neither its position nor its content can serve alone: a second run
// must add nothing, yet a value that returns in a later export must win again. So its id is a digest
// of its content followed by one of its position, and the product's state decides if it is a duplicate.
type recordPolicy struct {
	// isReplayed marks a record that is appended out of file order.
	isReplayed bool
	// isLatest and isCurrent say that the product's latest event of the record's kind, or its current
	// event, has the record's content.
	isLatest, isCurrent bool
	// skippedCopyID is the stored copy for which the record was skipped; see skippedRecords.
	skippedCopyID uuid.UUID
}

// markAsRecord gives an event a record's id and policy. Its Order.Epoch must be the start of the
// import, and its Order.Seq the record's position in the file.
func markAsRecord(event *outbox.Event, isReplayed bool) {
	event.Background, event.Policy = true, &recordPolicy{isReplayed: isReplayed}
	content := make([]byte, 0, 64)
	for _, n := range []int64{int64(xxh3.Hash(event.Document)), int64(xxh3.Hash(event.Embedding)), event.Time().UnixMicro(), event.SourceTime.UnixMicro()} {
		content = binary.BigEndian.AppendUint64(content, uint64(n))
	}
	content, _ = binary.Append(content, binary.BigEndian, []bool{event.Deleted, event.Version != nil})
	binary.BigEndian.PutUint64(event.ID[:], xxh3.Hash(content))
	event.ID = outbox.DeriveEventID(event.ID, event.Order)
	if event.Raw.RejectedID == uuid.Nil() {
		event.Raw.RejectedID = outbox.DeriveEventID(event.ID, outbox.Order{Seq: event.Order.Seq}) // the same in every run
	}
}

// MarkAsReplayedRecord prepares a record that was rejected or skipped at first for another append.
// It comes out of file order, so only its order key decides whether it is new.
func MarkAsReplayedRecord(event *outbox.Event) { markAsRecord(event, true) }

// NeedsCopies implements outbox.Policy.
func (*recordPolicy) NeedsCopies(product *outbox.Product, record *outbox.Event) bool {
	return !product.Current().HasContentOf(record)
}

// Admit implements outbox.Policy.
func (r *recordPolicy) Admit(product *outbox.Product, record *outbox.Event, matches outbox.Matches) outbox.Admission {
	if matches.IsStored || r.isRepeat(product.LatestEvents, record, matches.Copies) {
		return outbox.Admission{}
	}
	adjustSourceTime(product.LatestEvents, record)
	return outbox.Admission{Key: outbox.NewOrderKey(record)}
}

// AdjustOutcome implements outbox.Policy. It marks a record over which an event from outside its
// import stays current.
func (*recordPolicy) AdjustOutcome(product *outbox.Product, record *outbox.Event, outcome outbox.AppendOutcome) outbox.AppendOutcome {
	current := product.Current()
	if current.Order().Epoch == record.Order.Epoch || current.HasContentOf(record) ||
		product.CurrentWith(outbox.NewOrderKey(record)).EventID() == record.ID {
		return outcome
	}
	return outbox.OutcomeOlderThanStored
}

// isRepeat reports whether a record adds nothing to the stored events. Records must come in file order.
func (r *recordPolicy) isRepeat(stored outbox.LatestEvents, record *outbox.Event, copies []uuid.UUID) bool {
	latest, key := stored.LatestOfSameKind(record), outbox.NewOrderKey(record)
	r.isLatest, r.isCurrent, r.skippedCopyID = !latest.IsAfter(key), bytes.Equal(stored.CurrentWith(key), key), uuid.Nil()
	if latest == nil || r.isReplayed {
		return false
	}
	if r.isCurrent {
		latest = stored.Current() // it may be of the other kind, such as a delete with no version
	}
	switch {
	case latest.HasContentOf(record):
		r.isLatest = true
		return true
	case !r.isLatest:
		return len(copies) > 0
	}
	// If it had this position in the import that latest came from, a later line replaced it.
	earlierID := outbox.DeriveEventID(record.ID, outbox.Order{Epoch: latest.Order().Epoch, Seq: record.Order.Seq})
	if slices.Contains(copies, earlierID) {
		r.isLatest, r.isCurrent, r.skippedCopyID = false, false, earlierID
	}
	return !r.isLatest
}

// adjustSourceTime handles a record with no updated_at and a higher version than the current event.
// As the latest versioned event it could lose by time to an unversioned one that was replaced long
// ago, which would become current again. Its version shows that it is no older than the current
// event, so it takes that event's time.
func adjustSourceTime(stored outbox.LatestEvents, record *outbox.Event) {
	if record.UpdatedAt != nil || stored.Versioned == nil || stored.Unversioned == nil {
		return
	}
	current := stored.Current()
	if winnerID := stored.CurrentWith(outbox.NewOrderKey(record)).EventID(); winnerID != current.EventID() && winnerID != record.ID {
		record.SourceTime = current.Time().Add(time.Microsecond)
	}
}
