package outbox

import (
	"context"
	"slices"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// stage opens the transaction and returns its last statements, unsent. It locks the products
// first. That lock covers their events too, so the events can be copied in with no conflict check.
func (tx *appendTx) stage(ctx context.Context, conn *pgx.Conn, rejections []Rejection) (*pgx.Batch, error) {
	var sinks []string
	batch := postgres.Begin(postgres.DurableCommit)
	batch.Queue("SELECT pg_advisory_xact_lock_shared($1)", registry.LockID)
	batch.Queue("SELECT array(SELECT name FROM relay.sinks)").QueryRow(func(row pgx.Row) error { return row.Scan(&sinks) })
	batch.Queue(`
		SELECT product_id, ctid, best_versioned, best_unversioned, tied_events FROM relay.products
		WHERE product_id = ANY($1) ORDER BY product_id FOR NO KEY UPDATE`, tx.listProductIDs()).Query(tx.scanProducts)
	queueCheckpoints(batch, tx.events)
	if err := postgres.SendPrepared(ctx, conn, batch); err != nil {
		return nil, err
	}
	if err := tx.findStored(ctx, conn); err != nil {
		return nil, err
	}
	if err := tx.findCopies(ctx, conn); err != nil {
		return nil, err
	}
	tx.applyEvents()
	if err := tx.copyNewRows(ctx, conn, sinks); err != nil {
		return nil, err
	}

	batch = &pgx.Batch{}
	queueRejections(batch, slices.Concat(rejections, tx.rejections))
	tx.queueUpdates(batch, sinks)
	return batch, nil
}

func (tx *appendTx) scanProducts(rows pgx.Rows) error {
	for rows.Next() {
		p := tx.byID[string(rows.RawValues()[0])]
		if err := rows.Scan(nil, &p.tid, (*[]byte)(&p.Versioned), (*[]byte)(&p.Unversioned), &p.tiedEvents); err != nil {
			return err
		}
		if !p.IsWellFormed() {
			return errMalformedOrderKey
		}
		p.initial = p.LatestEvents
	}
	return rows.Err()
}

func (tx *appendTx) findStored(ctx context.Context, conn *pgx.Conn) error {
	var productIDs []string
	var eventIDs [][16]byte
	for _, p := range tx.products {
		if !p.isStored() {
			continue
		}
		for _, event := range p.events {
			productIDs, eventIDs = append(productIDs, p.id), append(eventIDs, event.ID)
		}
	}
	if len(eventIDs) == 0 {
		return nil
	}
	rows, _ := conn.Query(ctx, `
		SELECT k.id FROM unnest($1::text[], $2::uuid[]) k (product_id, id),
		LATERAL (SELECT FROM relay.events e WHERE e.product_id = k.product_id AND e.id = k.id LIMIT 1) e`,
		productIDs, eventIDs)
	var id [16]byte
	_, err := pgx.ForEachRow(rows, []any{&id}, func() error {
		tx.storedIDs[id] = true
		return nil
	})
	return err
}

// findCopies looks up the stored events that have the content digest of a new one, where its policy asks.
func (tx *appendTx) findCopies(ctx context.Context, conn *pgx.Conn) error {
	var events []*Event
	var productIDs []string
	var lowestIDs, highestIDs [][16]byte
	for _, p := range tx.products {
		for _, event := range p.events {
			if p.isStored() && event.getPolicy().NeedsCopies(p, event) {
				lowest, highest := uuid.Nil(), uuid.Max()
				copy(lowest[:ContentDigestLen], event.ID[:])
				copy(highest[:ContentDigestLen], event.ID[:])
				events, productIDs = append(events, event), append(productIDs, p.id)
				lowestIDs, highestIDs = append(lowestIDs, lowest), append(highestIDs, highest)
			}
		}
	}
	if len(events) == 0 {
		return nil
	}
	rows, _ := conn.Query(ctx, `
		SELECT k.n, e.id FROM unnest($1::text[], $2::uuid[], $3::uuid[]) WITH ORDINALITY k (product_id, low, high, n),
		LATERAL (SELECT id FROM relay.events WHERE product_id = k.product_id AND id BETWEEN k.low AND k.high OFFSET 0) e`,
		productIDs, lowestIDs, highestIDs)
	tx.copies = map[*Event][]uuid.UUID{}
	var ordinal int
	var id [16]byte
	_, err := pgx.ForEachRow(rows, []any{&ordinal, &id}, func() error {
		tx.copies[events[ordinal-1]] = append(tx.copies[events[ordinal-1]], id)
		return nil
	})
	return err
}

// copyNewRows inserts products before any is updated and in key order, so that two ingesters
// cannot deadlock.
func (tx *appendTx) copyNewRows(ctx context.Context, conn *pgx.Conn, sinks []string) error {
	err := copyRows(ctx, conn, "products", productColumns, len(tx.created), func(i int) []any {
		p := tx.created[i]
		current := p.Current()
		return []any{p.id, []byte(p.Versioned), []byte(p.Unversioned), [16]byte(current.EventID()), current.IsDelete(), current.size()}
	})
	if err != nil {
		return err
	}
	err = copyRows(ctx, conn, "events", eventColumns, len(tx.admitted), func(i int) []any {
		e := tx.admitted[i]
		traceParent := pgtype.Text{String: e.TraceParent, Valid: e.TraceParent != ""}
		return []any{[16]byte(e.ID), e.ProductID, e.Source, e.MessageID, e.SourceTime, e.UpdatedAt, e.Version, e.Deleted, traceParent, e.Document, e.Embedding}
	})
	if err != nil {
		return err
	}
	return copyRows(ctx, conn, "outbox", outboxColumns, len(sinks)*len(tx.created), func(i int) []any {
		p := tx.created[i%len(tx.created)]
		return []any{sinks[i/len(tx.created)], p.id, p.background}
	})
}

var (
	productColumns = []string{"product_id", "best_versioned", "best_unversioned", "current_event", "deleted", "size"}
	eventColumns   = []string{"id", "product_id", "source", "message_id", "source_time", "updated_at", "version", "deleted", "trace_parent", "document", "embedding"}
	outboxColumns  = []string{"sink", "product_id", "background"}
)

func copyRows(ctx context.Context, conn *pgx.Conn, table string, columns []string, rowCount int, getValues func(i int) []any) error {
	if rowCount == 0 {
		return nil
	}
	rows := pgx.CopyFromSlice(rowCount, func(i int) ([]any, error) { return getValues(i), nil })
	_, err := conn.CopyFrom(ctx, pgx.Identifier{"relay", table}, columns, rows)
	return err
}

// queueUpdates comes last, so that outbox rows are locked as briefly as possible.
func (tx *appendTx) queueUpdates(batch *pgx.Batch, sinks []string) {
	queueSuperseded(batch, tx.superseded)
	queueLatestEvents(batch, tx.advanced)
	queueTies(batch, tx.products)
	var live, background []string
	for _, p := range tx.advanced {
		switch {
		case p.Current().EventID() == p.initial.Current().EventID():
		case p.background:
			background = append(background, p.id)
		default:
			live = append(live, p.id)
		}
	}
	queueRequeue(batch, sinks, live, false)
	queueRequeue(batch, sinks, background, true)
}
