package report

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// DeadRow is a row of relay.dead_rows.
type DeadRow struct {
	Cause     string
	ProductID string
	Attempts  int32
	ChangedAt time.Time
	LastError string
}

// DeadFilter selects dead rows of one sink. An empty Cause or ProductID matches every row.
type DeadFilter struct{ Sink, Cause, ProductID string }

// ListDeadRows returns up to limit rows that sort after the row after, by cause and product id.
func ListDeadRows(ctx context.Context, db *postgres.DB, filter DeadFilter, after DeadRow, limit int) ([]DeadRow, error) {
	// Each filter has its own statement, so that each plan is an index scan. The cause is compared as a range, as
	// in ListRejectedMessages.
	query := `SELECT * FROM relay.dead_rows WHERE sink = @sink AND (cause, product_id) > (@afterCause, @afterProduct)
		ORDER BY cause, product_id LIMIT @limit`
	if filter.ProductID != "" {
		query = `SELECT * FROM (SELECT * FROM relay.dead_rows WHERE product_id = @product OFFSET 0) d
			WHERE sink = @sink AND @cause IN ('', cause) AND product_id > @afterProduct`
	} else if filter.Cause != "" {
		query = `SELECT * FROM relay.dead_rows WHERE sink = @sink AND (cause, product_id) > (@cause, @afterProduct) AND cause <= @cause
			ORDER BY cause, product_id LIMIT @limit`
	}
	return db.QueryRows[DeadRow](ctx, postgres.AsyncCommit, "list dead rows",
		"SELECT cause, product_id, attempts, changed_at, last_error FROM ("+query+") d", pgx.NamedArgs{
			"sink": postgres.SanitizeText(filter.Sink), "cause": postgres.SanitizeText(filter.Cause), "product": postgres.SanitizeText(filter.ProductID),
			"afterCause": postgres.SanitizeText(after.Cause), "afterProduct": postgres.SanitizeText(after.ProductID), "limit": limit,
		})
}
