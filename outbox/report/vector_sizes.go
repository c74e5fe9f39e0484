package report

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// VectorSizeCount is the number of products whose vector has Size dimensions.
type VectorSizeCount struct {
	Size         int
	ProductCount int
}

// CountVectorSizes counts the vector sizes of up to 5,000 products, most frequent first. If field is not empty, it
// measures that array of the document instead of the embedding.
func CountVectorSizes(ctx context.Context, db *postgres.DB, field string) ([]VectorSizeCount, error) {
	rows, _ := db.Pool().Query(ctx, `
		SELECT size, count(*) FROM (
			SELECT size FROM (
				SELECT CASE WHEN $1 = '' THEN octet_length(e.embedding) / 4
					WHEN strpos(e.document, '\u0000') > 0 THEN NULL
					WHEN json_typeof(e.document::json -> $1) = 'array' THEN json_array_length(e.document::json -> $1) END
				FROM relay.products p JOIN relay.events e ON e.product_id = p.product_id AND e.id = p.current_event
				WHERE NOT p.deleted
			) sizes (size) WHERE size > 0 LIMIT 5000
		) sample GROUP BY size ORDER BY count(*) DESC, size`, field)
	counts, err := pgx.CollectRows(rows, pgx.RowToStructByPos[VectorSizeCount])
	if err != nil {
		return nil, fmt.Errorf("count vector sizes: %w", err)
	}
	return counts, nil
}
