package admin

import (
	"context"
	"fmt"
	"math"

	"indexrelay/document"
	"indexrelay/ingest"
	"indexrelay/ingest/file"
	"indexrelay/ingest/rabbitmq"
	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/report"
)

// RejectedRetryRequest runs rejected messages through validation again, or discards them.
type RejectedRetryRequest struct {
	report.RejectedFilter
	Decoder *document.Decoder
	Discard bool
	DryRun  bool
	// Progress receives the number of messages processed so far.
	Progress func(done int64)
}

// RejectedRetryResult counts the messages of a RejectedRetryRequest; after a dry run, as they would have been.
type RejectedRetryResult struct {
	DryRun    bool  `json:"dry_run"`
	Matched   int64 `json:"matched"`
	Accepted  int64 `json:"accepted"`
	Invalid   int64 `json:"invalid"`
	Discarded int64 `json:"discarded"`
}

func (r RejectedRetryResult) String() string {
	messages := humanize.FormatQuantity(r.Matched, "rejected message")
	switch {
	case r.Matched == 0:
		return "No rejected message matches."
	case r.Discarded > 0 && r.DryRun:
		return "Would discard " + messages + "."
	case r.Discarded > 0:
		return "Discarded " + messages + "."
	case r.DryRun:
		return fmt.Sprintf("Of %s, %s would be accepted and %s would stay invalid.", messages, humanize.FormatCount(r.Accepted), humanize.FormatCount(r.Invalid))
	}
	return fmt.Sprintf("Retried %s: %s accepted, %s still invalid.", messages, humanize.FormatCount(r.Accepted), humanize.FormatCount(r.Invalid))
}

// Run goes from the newest message back, so it skips those that arrive meanwhile.
func (r RejectedRetryRequest) Run(ctx context.Context, db *postgres.DB) (RejectedRetryResult, error) {
	result := RejectedRetryResult{DryRun: r.DryRun}
	page := report.RejectedPage{RejectedFilter: r.RejectedFilter, Limit: rowsPerTransaction}
	if !r.Discard {
		page.BodyBytes = math.MaxInt32 - 1
	}
	for {
		messages, err := report.ListRejectedMessages(ctx, db, page)
		if err != nil || len(messages) == 0 {
			return result, err
		}
		page.After = &messages[len(messages)-1]
		resolvedIDs, err := r.retryMessages(ctx, db, messages)
		if err != nil {
			return result, err
		}
		// The rows are deleted after their events are stored. After a kill in between, a retry finds duplicates.
		if !r.DryRun {
			if err := outbox.DeleteRejected(ctx, db, resolvedIDs); err != nil {
				return result, err
			}
		}
		result.Matched += int64(len(messages))
		result.Invalid += int64(len(messages) - len(resolvedIDs))
		if r.Discard {
			result.Discarded += int64(len(resolvedIDs))
		} else {
			result.Accepted += int64(len(resolvedIDs))
		}
		r.Progress(result.Matched)
	}
}

// retryMessages stores the messages that are valid now, and returns the ids of the rows to delete.
func (r RejectedRetryRequest) retryMessages(ctx context.Context, db *postgres.DB, messages []report.RejectedMessage) (resolvedIDs [][16]byte, err error) {
	var entries []ingest.Entry
	for _, message := range messages {
		if r.Discard {
			resolvedIDs = append(resolvedIDs, message.ID)
		} else if entry, hasChange := r.decodeMessage(message); hasChange {
			entries = append(entries, entry)
		}
	}
	if !r.DryRun {
		if _, err := ingest.AppendEntries(ctx, db, entries); err != nil {
			return nil, err
		}
	}
	for _, entry := range entries {
		if entry.Event != nil && entry.Result.Outcome != outbox.OutcomeRejected {
			resolvedIDs = append(resolvedIDs, entry.Event.Raw.RejectedID)
		}
	}
	return resolvedIDs, nil
}

// decodeMessage keeps the first source time, so a retry cannot overwrite a later event. hasChange
// is false if the message stays rejected with the same reason.
func (r RejectedRetryRequest) decodeMessage(message report.RejectedMessage) (entry ingest.Entry, hasChange bool) {
	// Nothing can establish its order later, so applying it is an operator's explicit choice.
	isOrderUnknown := message.Reason == rabbitmq.PriorityReason
	if isOrderUnknown && r.RejectedFilter == (report.RejectedFilter{}) {
		return entry, false
	}
	decoder := r.Decoder
	if message.Source == outbox.SinksSource {
		decoder = decoder.WithoutEnvelope()
	}
	origin := message.Origin()
	rabbitmq.RestorePolicy(&origin, isOrderUnknown)
	entry = ingest.DecodeEntry(decoder, message.ID, origin, message.Body)
	event := entry.Event
	if event == nil {
		// With another reason, a retry without a filter would apply a message of unknown order.
		return entry, !isOrderUnknown && entry.Rejection.Reason != message.Reason
	}
	event.Background, event.Raw.RejectedID = true, message.ID
	if message.Source == outbox.FileSource {
		file.MarkAsReplayedRecord(event)
	}
	return entry, true
}
