package outbox

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// Item is a product's current state.
type Item struct {
	ProductID string
	// Missing says that the product or its current event does not exist. It never means deleted.
	Missing bool
	Deleted bool
	// Document and Embedding are as in document.Event.
	Document    []byte
	Embedding   []byte
	SourceTime  time.Time
	TraceParent string
	EventID     uuid.UUID
	ReceivedAt  time.Time
	// Size is what the item counts against the capacity of ReadRequest.Buffer. It includes the embedding,
	// even if that was not read.
	Size int
}

// ReadRequest asks for the current state of products.
type ReadRequest struct {
	ProductIDs    []string
	WithEmbedding bool
	// Buffer holds the payloads, and may be reused once the items are no longer needed. Its capacity
	// bounds the read: the products that fit are returned, and always at least one.
	Buffer []byte
	// Lineage, if set, must be the database's. A claim's fence would otherwise carry the older state
	// of a restored database into the sink.
	Lineage string
	// Clock, if set, receives the database's time after the read, as a fence.
	Clock *int64
}

const readSQL = `
	SELECT p.deleted, e.document, e.embedding, e.source_time, e.trace_parent, p.current_event, e.received_at, p.size
	FROM (
		SELECT p.*, k.n, sum(p.size) OVER (ORDER BY k.n ROWS UNBOUNDED PRECEDING) AS running
		FROM unnest($1::text[]) WITH ORDINALITY k (id, n) LEFT JOIN LATERAL (
			SELECT product_id, current_event, deleted, size FROM relay.products WHERE product_id = k.id OFFSET 0
		) p ON true
	) p LEFT JOIN LATERAL (
		SELECT document, CASE WHEN $2 THEN embedding END AS embedding, source_time, trace_parent, received_at
		FROM relay.events WHERE product_id = p.product_id AND id = p.current_event OFFSET 0
	) e ON true
	WHERE p.n = 1 OR coalesce(p.running, 0) <= $3
	ORDER BY p.n`

// ReadItems returns an item for each of the first products asked for, in their order. Call it after
// the claim: within the claim's own statement it could see an older state.
func ReadItems(ctx context.Context, db *postgres.DB, request ReadRequest) ([]Item, error) {
	items := make([]Item, 0, len(request.ProductIDs))
	buffer := request.Buffer[:0]
	copyToBuffer := func(value []byte) []byte {
		buffer = append(buffer, value...)
		return buffer[len(buffer)-len(value) : len(buffer) : len(buffer)]
	}
	batch := postgres.Begin(postgres.AsyncCommit)
	batch.Queue(readSQL, request.ProductIDs, request.WithEmbedding, cap(buffer)).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			item := Item{ProductID: request.ProductIDs[len(items)]}
			// Raw values, in binary format, avoid an allocation for each payload.
			values := rows.RawValues()
			if item.Missing = values[1] == nil; !item.Missing {
				item.Deleted = values[0][0] == 1
				item.Document, item.Embedding = copyToBuffer(values[1]), copyToBuffer(values[2])
				item.SourceTime, item.TraceParent = decodeTime(values[3]), string(values[4])
				item.EventID, item.ReceivedAt = uuid.UUID(values[5]), decodeTime(values[6])
				item.Size = int(binary.BigEndian.Uint32(values[7]))
			}
			items = append(items, item)
		}
		return rows.Err()
	})
	batch.Queue("SELECT $1 IN ('', relay.get_lineage()), relay.to_fence(clock_timestamp())", request.Lineage).QueryRow(func(row pgx.Row) error {
		var sameLineage bool
		if err := row.Scan(&sameLineage, cmp.Or(request.Clock, new(int64))); err != nil || sameLineage {
			return err
		}
		return registry.ErrLineageChanged
	})
	if err := db.CommitPrepared(ctx, batch); err != nil {
		return nil, fmt.Errorf("read products: %w", err)
	}
	return items, nil
}

// postgresEpochUnix is 2000-01-01, from which the binary format of timestamptz counts.
const postgresEpochUnix = 946684800

func decodeTime(timestamptz []byte) time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64(timestamptz)) + postgresEpochUnix*1e6)
}
