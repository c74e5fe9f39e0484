package report

import (
	"context"
	"strings"

	"indexrelay/internal/postgres"
)

// Cause is a group of dead rows or of rejected messages.
type Cause struct {
	Cause string `json:"cause"`
	Count int64  `json:"count"`
	// ExampleID is the product id or message id of one member, and Example is its full error text.
	ExampleID string `json:"example_id"`
	Example   string `json:"example"`
}

// Detail returns Example without the Cause prefix.
func (c Cause) Detail() string {
	return strings.TrimLeft(strings.TrimPrefix(c.Example, c.Cause), ":; ")
}

// ListDeadCauses returns the most frequent causes of a sink's dead rows, up to limit.
func ListDeadCauses(ctx context.Context, db *postgres.DB, sink string, limit int) ([]Cause, error) {
	return db.QueryRows[Cause](ctx, postgres.AsyncCommit, "group dead rows", `
		SELECT c.cause, c.count, d.product_id, d.last_error
		FROM (SELECT cause, count(*) FROM relay.dead_rows WHERE sink = $1 GROUP BY cause ORDER BY 2 DESC, 1 LIMIT $2) c,
		LATERAL (SELECT * FROM relay.dead_rows WHERE sink = $1 AND cause >= c.cause ORDER BY cause, product_id LIMIT 1) d
		ORDER BY 2 DESC, 1`, sink, limit)
}

// ListRejectedCauses returns the most frequent causes of rejected messages, up to limit, and the total number of
// rejected messages.
func ListRejectedCauses(ctx context.Context, db *postgres.DB, limit int) (causes []Cause, total int64, err error) {
	rows, err := db.QueryRows[struct {
		Cause
		Total int64
	}](ctx, postgres.AsyncCommit, "group rejected messages", `
		SELECT c.cause, c.count, r.message_id, r.reason, c.total
		FROM (SELECT cause, count(*), (sum(count(*)) OVER ())::bigint AS total
			FROM relay.rejected GROUP BY cause ORDER BY 2 DESC, 1 LIMIT $1) c,
		LATERAL (SELECT message_id, reason FROM relay.rejected WHERE cause <= c.cause ORDER BY cause DESC, received_at DESC, id DESC LIMIT 1) r
		ORDER BY 2 DESC, 1`, limit)
	causes = make([]Cause, len(rows))
	for i, row := range rows {
		causes[i], total = row.Cause, row.Total
	}
	return causes, total, err
}
