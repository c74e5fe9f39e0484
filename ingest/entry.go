package ingest

import (
	"context"
	"time"
	"uuid"

	"indexrelay/document"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// Entry is a decoded message: an Event if it is valid, and otherwise a Rejection.
type Entry struct {
	Event     *outbox.Event
	Rejection *outbox.Rejection
	// Result is set by AppendEntries.
	Result Result
}

// GetOrigin returns the origin of the event or rejection.
func (e Entry) GetOrigin() outbox.Origin {
	if e.Event != nil {
		return e.Event.Origin
	}
	return e.Rejection.Origin
}

// Result is the outcome of one message.
type Result struct {
	// Outcome is empty if the ingester stopped before it could store the message.
	Outcome outbox.AppendOutcome
	// Reason says why a message was rejected.
	Reason string
}

// Stored reports whether the commit that holds the message is durable.
func (r Result) Stored() bool { return r.Outcome != "" && r.Outcome != outbox.OutcomeStaleEpoch }

// CommitReport describes one call of AppendEntries.
type CommitReport struct {
	Started  time.Time
	Duration time.Duration
	// Events and Outcomes are in the same order.
	Events     []*outbox.Event
	Outcomes   []outbox.AppendOutcome
	Rejections []outbox.Rejection
}

// DecodeEntry decodes body, to which the entry refers until it has been appended.
func DecodeEntry(decoder *document.Decoder, id uuid.UUID, origin outbox.Origin, body []byte) Entry {
	content, err := decoder.Decode(body)
	if err != nil {
		return Entry{Rejection: &outbox.Rejection{ID: id, Origin: origin, Reason: err.Error(), Body: body}}
	}
	return Entry{Event: &outbox.Event{ID: id, Origin: origin, Event: content, Raw: outbox.RawMessage{Body: body}}}
}

// AppendEntries stores the entries durably and sets each one's Result. After an error no Result is
// set, and the call is safe to repeat.
func AppendEntries(ctx context.Context, db *postgres.DB, entries []Entry) (report CommitReport, err error) {
	if len(entries) == 0 {
		return report, nil
	}
	report = CommitReport{Started: time.Now(), Events: make([]*outbox.Event, 0, len(entries))}
	for _, entry := range entries {
		if entry.Event != nil {
			report.Events = append(report.Events, entry.Event)
		} else {
			report.Rejections = append(report.Rejections, *entry.Rejection)
		}
	}
	if report.Outcomes, err = outbox.Append(ctx, db, report.Events, report.Rejections); err != nil {
		return report, err
	}
	report.Duration = time.Since(report.Started)
	outcomes := report.Outcomes
	for i, entry := range entries {
		if entry.Event != nil {
			entries[i].Result, outcomes = Result{Outcome: outcomes[0], Reason: entry.Event.RejectionReason}, outcomes[1:]
		} else {
			entries[i].Result = Result{Outcome: outbox.OutcomeRejected, Reason: entry.Rejection.Reason}
		}
	}
	return report, nil
}
