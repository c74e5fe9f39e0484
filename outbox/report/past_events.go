package report

import (
	"context"
	"slices"
	"time"
	"uuid"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// DeliveryRecord holds the fences of an item's last delivery and of its event.
type DeliveryRecord struct {
	// DeliveredFence is the fence of the row's last settled write, or 0.
	DeliveredFence int64
	// EventFence is a lower bound on the event's time, or 0.
	EventFence int64
}

// ReadDeliveryRecords returns a record for each item. The source time of a versioned message proves
// nothing if it arrived before resumedFence: a producer may have published an old version again.
func ReadDeliveryRecords(ctx context.Context, db *postgres.DB, sink string, items []outbox.Item, resumedFence int64) ([]DeliveryRecord, error) {
	productIDs, eventIDs := make([]string, len(items)), make([][16]byte, len(items))
	for i, item := range items {
		productIDs[i], eventIDs[i] = postgres.SanitizeText(item.ProductID), item.EventID
	}
	return db.QueryRows[DeliveryRecord](ctx, postgres.AsyncCommit, "read delivery records", `
		SELECT coalesce((SELECT delivered_fence FROM relay.outbox WHERE product_id = k.product_id AND sink = $1), 0),
			coalesce((SELECT relay.to_fence(coalesce(updated_at,
					CASE WHEN version IS NULL OR source = $5 OR relay.to_fence(received_at) > $4 THEN source_time END))
				FROM relay.events WHERE product_id = k.product_id AND id = k.id), 0)
		FROM unnest($2::text[], $3::uuid[]) WITH ORDINALITY k (product_id, id, n) ORDER BY k.n`,
		sink, productIDs, eventIDs, resumedFence, outbox.FileSource)
}

// FilterUnsettledWrites returns the products whose fence is above that of their row's last settled write.
func FilterUnsettledWrites(ctx context.Context, db *postgres.DB, sink string, productIDs []string, fences []int64) ([]string, error) {
	productIDs = slices.Clone(productIDs)
	for i, id := range productIDs {
		productIDs[i] = postgres.SanitizeText(id)
	}
	row, err := db.QueryRow[struct{ IDs []string }](ctx, postgres.AsyncCommit, "compare fences", `
		SELECT array(SELECT id FROM unnest($2::text[], $3::bigint[]) k (id, fence)
			WHERE k.fence > coalesce((SELECT delivered_fence FROM relay.outbox WHERE product_id = k.id AND sink = $1), 0))`,
		sink, productIDs, fences)
	return row.IDs, err
}

// PastEvent is a stored event, without its payload.
type PastEvent struct {
	// Index is the index of its product in productIDs.
	Index   int
	ID      uuid.UUID
	Deleted bool
	Size    int
	// CurrentID is the id of the product's current event, if it has one.
	CurrentID *uuid.UUID
}

// ListEventsSince returns the events that may have been current for each product at its fence or later: those
// received since, and the latest versioned and unversioned events from before. It includes the last event received
// before the fence, because after outbox.ForgetProduct any event becomes current.
func ListEventsSince(ctx context.Context, db *postgres.DB, productIDs []string, fences []int64) ([]PastEvent, error) {
	return db.QueryRows[PastEvent](ctx, postgres.AsyncCommit, "list past events", `
		SELECT k.n - 1, e.id, e.deleted, e.size, (SELECT current_event FROM relay.products WHERE product_id = k.product_id)
		FROM unnest($1::text[], $2::bigint[]) WITH ORDINALITY k (product_id, fence, n), LATERAL (
			SELECT *,
				rank() OVER (PARTITION BY baseline, version IS NULL
					ORDER BY version DESC, coalesce(updated_at, source_time) DESC, source_time DESC) AS by_order,
				rank() OVER (PARTITION BY baseline ORDER BY received_at DESC, source_time DESC, version DESC) AS by_arrival
			FROM (
				SELECT id, deleted, version, updated_at, source_time, received_at, relay.to_fence(received_at) < k.fence AS baseline,
					octet_length(document) + coalesce(octet_length(embedding), 0) AS size
				FROM relay.events WHERE product_id = k.product_id) e
		) e
		WHERE NOT e.baseline OR e.by_order = 1 OR e.by_arrival = 1
		ORDER BY e.by_arrival, k.n`, productIDs, fences)
}

// ReadEvents returns an item for each event. One that has been pruned is Missing.
func ReadEvents(ctx context.Context, db *postgres.DB, productIDs []string, eventIDs [][16]byte, withEmbedding bool) ([]outbox.Item, error) {
	rows, err := db.QueryRows[struct{ Document, Embedding []byte }](ctx, postgres.AsyncCommit, "read past events", `
		SELECT e.document, CASE WHEN $3 THEN e.embedding END
		FROM unnest($1::text[], $2::uuid[]) WITH ORDINALITY k (product_id, id, n) LEFT JOIN LATERAL (
			SELECT document, embedding FROM relay.events WHERE product_id = k.product_id AND id = k.id OFFSET 0) e ON true
		ORDER BY k.n`, productIDs, eventIDs, withEmbedding)
	items := make([]outbox.Item, len(rows))
	for i, row := range rows {
		items[i] = outbox.Item{ProductID: productIDs[i], Missing: row.Document == nil, Document: row.Document, Embedding: row.Embedding}
	}
	return items, err
}

// EventReceipt identifies one stored copy of an event. A redelivery has another ReceivedAt.
type EventReceipt struct {
	ProductID  string
	EventID    [16]byte
	ReceivedAt time.Time
}

// HasEvents reports for each receipt whether its event is stored, and returns the database's lineage.
func HasEvents(ctx context.Context, db *postgres.DB, receipts []EventReceipt) (stored []bool, lineage string, err error) {
	productIDs, eventIDs, times := make([]string, len(receipts)), make([][16]byte, len(receipts)), make([]time.Time, len(receipts))
	for i, receipt := range receipts {
		productIDs[i], eventIDs[i], times[i] = receipt.ProductID, receipt.EventID, receipt.ReceivedAt
	}
	row, err := db.QueryRow[struct {
		Stored  []bool
		Lineage string
	}](ctx, postgres.AsyncCommit, "look up written events", `
		SELECT array(
			SELECT EXISTS (SELECT FROM relay.events e
				WHERE e.product_id = k.product_id AND e.id = k.id AND e.received_at = k.received_at OFFSET 0)
			FROM unnest($1::text[], $2::uuid[], $3::timestamptz[]) k (product_id, id, received_at)
		), relay.get_lineage()`, productIDs, eventIDs, times)
	return row.Stored, row.Lineage, err
}
