package outbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"indexrelay/internal/postgres"
)

// ErrNoProduct says that Postgres holds no event of a product.
var ErrNoProduct = errors.New("no such product")

// ForgetProduct keeps a product's current state but orders it below all events, so that the next event
// wins whatever its version or time.
func ForgetProduct(ctx context.Context, db *postgres.DB, productID string) error {
	err := db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		p := &Product{id: postgres.SanitizeText(productID)}
		batch := postgres.Begin(postgres.DurableCommit)
		batch.Queue("SELECT ctid, best_versioned, best_unversioned FROM relay.products WHERE product_id = $1 FOR NO KEY UPDATE", p.id).
			QueryRow(func(row pgx.Row) error { return row.Scan(&p.tid, (*[]byte)(&p.Versioned), (*[]byte)(&p.Unversioned)) })
		if err := conn.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		current := p.Current()
		batch = &pgx.Batch{}
		for _, latest := range []OrderKey{p.Versioned, p.Unversioned} {
			if latest != nil && latest.EventID() != current.EventID() {
				queueSuperseded(batch, []eventKey{{p.id, latest.EventID()}})
			}
		}
		p.LatestEvents = LatestEvents{Unversioned: current.toForgotten()}
		queueLatestEvents(batch, []*Product{p})
		batch.Queue("COMMIT")
		return conn.SendBatch(ctx, batch).Close()
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return fmt.Errorf("%w: %q", ErrNoProduct, productID)
	} else if err != nil {
		return fmt.Errorf("forget: %w", err)
	}
	return nil
}
