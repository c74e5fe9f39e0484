package report

import (
	"context"
	"errors"
	"fmt"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// History is what Postgres holds of one product, as of one moment.
type History struct {
	// CurrentID is the event that the sinks get.
	CurrentID uuid.UUID
	// LatestEvents are never pruned. It is empty if the stored keys are malformed.
	outbox.LatestEvents
	// Events are the latest ones, then the others by arrival, newest first.
	Events     []StoredEvent
	EventCount int64
	Deliveries []Delivery
	// Document and Dimensions describe the current event.
	Document   []byte
	Dimensions int64
}

// StoredEvent is a row of relay.events, without its payload.
type StoredEvent struct {
	ID         uuid.UUID  `json:"event_id"`
	Source     string     `json:"source"`
	MessageID  string     `json:"message_id"`
	Deleted    bool       `json:"deleted"`
	Version    *int64     `json:"version"`
	UpdatedAt  *time.Time `json:"updated_at"`
	SourceTime time.Time  `json:"-"`
	ReceivedAt time.Time  `json:"received_at"`
}

// Time is the event's own time, or else its source's.
func (e StoredEvent) Time() time.Time { return e.toEvent().Time() }

// OrderKey returns its key with no source order, which relay.events does not have.
func (e StoredEvent) OrderKey() outbox.OrderKey { return outbox.NewOrderKey(e.toEvent()) }

func (e StoredEvent) toEvent() *outbox.Event {
	return &outbox.Event{SourceTime: e.SourceTime, Version: e.Version, UpdatedAt: e.UpdatedAt}
}

// Delivery is the current event's row in relay.deliveries.
type Delivery struct {
	Sink      string        `json:"sink"`
	Status    outbox.Status `json:"status"`
	Attempts  int32         `json:"attempts"`
	LastError string        `json:"last_error"`
	Paused    bool          `json:"paused"`
}

// ReadHistory returns up to limit events of a product, and always the latest ones, or outbox.ErrNoProduct.
func ReadHistory(ctx context.Context, db *postgres.DB, productID string, limit int) (h History, err error) {
	productID = postgres.SanitizeText(productID)
	err = db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		batch := &pgx.Batch{}
		batch.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
		batch.Queue(postgres.QueueSettings)
		batch.Queue(`
			SELECT p.current_event, p.best_versioned, p.best_unversioned, e.document, coalesce(octet_length(e.embedding), 0) / 4,
				(SELECT count(*) FROM relay.events WHERE product_id = $1)
			FROM relay.products p LEFT JOIN relay.events e ON e.product_id = p.product_id AND e.id = p.current_event
			WHERE p.product_id = $1`, productID).QueryRow(func(row pgx.Row) error {
			return row.Scan((*[16]byte)(&h.CurrentID), (*[]byte)(&h.Versioned), (*[]byte)(&h.Unversioned), &h.Document, &h.Dimensions, &h.EventCount)
		})
		if err := conn.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		if !h.IsWellFormed() {
			h.LatestEvents = outbox.LatestEvents{}
		}
		currentID := [16]byte(h.CurrentID)
		rows, _ := conn.Query(ctx, `
			SELECT id, source, message_id, deleted, version, updated_at, source_time, received_at
			FROM relay.events WHERE product_id = $1
			ORDER BY id = $2 DESC, id IN ($3, $4) DESC, received_at DESC, source_time DESC, version DESC LIMIT $5`,
			productID, currentID, [16]byte(h.Versioned.EventID()), [16]byte(h.Unversioned.EventID()), max(limit, 2))
		if h.Events, err = pgx.CollectRows(rows, pgx.RowToStructByPos[StoredEvent]); err != nil {
			return err
		}
		rows, _ = conn.Query(ctx, `
			SELECT d.sink, d.status, coalesce(d.attempts, 0), coalesce(d.last_error, ''), s.paused
			FROM relay.deliveries d JOIN relay.sinks s ON s.name = d.sink
			WHERE d.product_id = $1 AND d.event_id = $2 ORDER BY d.sink`, productID, currentID)
		h.Deliveries, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Delivery])
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return History{}, fmt.Errorf("%w: %q", outbox.ErrNoProduct, productID)
	} else if err != nil {
		return History{}, fmt.Errorf("read history: %w", err)
	}
	return h, nil
}

// FindProductsByMessageID returns up to limit products that have an event with that message id. Ids are
// unique only within a source, if at all.
func FindProductsByMessageID(ctx context.Context, db *postgres.DB, messageID string, limit int) ([]string, error) {
	row, err := db.QueryRow[struct{ IDs []string }](ctx, postgres.AsyncCommit, "find message", `
		SELECT array(SELECT DISTINCT product_id FROM (
			SELECT product_id FROM relay.events WHERE message_id = $1 LIMIT 1000) e ORDER BY 1 LIMIT $2)`, postgres.SanitizeText(messageID), limit)
	return row.IDs, err
}
