package outbox

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// Checkpoint is a source's own state, such as a consumer epoch, that commits atomically with its
// events. Implementations must be pointers, since Append compares them.
type Checkpoint interface {
	// QueueSave adds its statements to each transaction that has any of its events, before those are
	// stored. A statement's callback returns a *StaleEpochError to keep the events out.
	QueueSave(batch *pgx.Batch)
}

// StaleEpochError says that another consumer has taken over the source of Checkpoint. Append gives
// its events OutcomeStaleEpoch and stores the rest of the batch.
type StaleEpochError struct{ Checkpoint Checkpoint }

func (e *StaleEpochError) Error() string { return "another consumer has taken over the source" }

func queueCheckpoints(batch *pgx.Batch, events []*Event) {
	var queued []Checkpoint
	for _, event := range events {
		if event.Checkpoint != nil && !slices.Contains(queued, event.Checkpoint) {
			queued = append(queued, event.Checkpoint)
			event.Checkpoint.QueueSave(batch)
		}
	}
}

// appendExcept is appendBatch without the events of a stale checkpoint.
func appendExcept(ctx context.Context, db *postgres.DB, stale Checkpoint, events []*Event, rejections []Rejection) ([]AppendOutcome, error) {
	others := slices.DeleteFunc(slices.Clone(events), func(e *Event) bool { return e.Checkpoint == stale })
	stored, err := appendBatch(ctx, db, others, rejections)
	if err != nil {
		return nil, err
	}
	outcomes := make([]AppendOutcome, len(events))
	for i, event := range events {
		if outcomes[i] = OutcomeStaleEpoch; event.Checkpoint != stale {
			outcomes[i], stored = stored[0], stored[1:]
		}
	}
	return outcomes, nil
}
