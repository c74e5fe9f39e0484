package outbox

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"uuid"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// Rejection is a message that is invalid or cannot be stored as an event.
type Rejection struct {
	ID uuid.UUID
	Origin
	Reason string
	Body   []byte
}

// RawMessage is what Append stores in relay.rejected if it cannot store an event.
type RawMessage struct {
	// RejectedID, if set, is the id of that row in place of the event's.
	RejectedID uuid.UUID
	// Body is nil if it was not kept. The event is then encoded in its place.
	Body []byte
}

// toRejection sets the event's RejectionReason and returns its row for relay.rejected.
func (e *Event) toRejection(reason string) Rejection {
	e.RejectionReason = reason
	rejection := Rejection{ID: cmp.Or(e.Raw.RejectedID, e.ID), Origin: e.Origin, Reason: reason, Body: e.Raw.Body}
	if rejection.Body == nil {
		rejection.Body = e.Encode()
	}
	return rejection
}

// queueRejections sorts them by key, or two batches with the same rejections could deadlock.
func queueRejections(batch *pgx.Batch, rejections []Rejection) {
	slices.SortFunc(rejections, func(a, b Rejection) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	for _, r := range rejections {
		origin := r.sanitize()
		batch.Queue(`
			INSERT INTO relay.rejected (id, source, message_id, source_time, source_epoch, source_seq, reason, body)
			VALUES ($1, $2, $3, $4, $5, $6, $7, coalesce($8::bytea, ''))
			ON CONFLICT (id) DO UPDATE SET reason = excluded.reason`,
			[16]byte(r.ID), origin.Source, origin.MessageID, origin.SourceTime, origin.Order.Epoch, origin.Order.Seq,
			postgres.SanitizeText(r.Reason), r.Body)
		if origin.MayRecur {
			batch.Queue(`
				UPDATE relay.rejected SET source_time = $2, source_epoch = $3, source_seq = $4
				WHERE id = $1 AND (source_time, source_epoch, source_seq) < ($2, $3, $4)`,
				[16]byte(r.ID), origin.SourceTime, origin.Order.Epoch, origin.Order.Seq)
		}
	}
}

// DeleteRejected deletes rejected messages permanently.
func DeleteRejected(ctx context.Context, db *postgres.DB, ids [][16]byte) error {
	// In key order, as ingest locks them.
	_, err := db.QueryRows[struct{}](ctx, postgres.DurableCommit, "remove rejected messages", `
		DELETE FROM relay.rejected WHERE id = ANY(array(SELECT id FROM relay.rejected WHERE id = ANY($1) ORDER BY id FOR UPDATE))`, ids)
	return err
}
