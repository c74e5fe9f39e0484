package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"indexrelay/internal/postgres"
)

var errMalformedOrderKey = errors.New("the product's row in relay.products has a malformed order key")

// dataErrorStates are the SQLSTATE prefixes that one row can cause: invalid data, a violated
// constraint, an exceeded limit, a trigger's exception and a corrupt page. No outage, missing
// privilege, full disk, read-only server or timeout is among them.
var dataErrorStates = []string{"22", "23", "54", "P0", "XX001", "XX002"}

// describeDataError returns a rejection reason if one event may have caused err.
func describeDataError(err error) (reason string, isDataError bool) {
	if errors.Is(err, errMalformedOrderKey) {
		return "commit: " + errMalformedOrderKey.Error(), true
	}
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !slices.ContainsFunc(dataErrorStates, func(state string) bool { return strings.HasPrefix(pgErr.Code, state) }) {
		return "", false
	}
	return fmt.Sprintf("commit: Postgres refused it with SQLSTATE %s; %s", pgErr.Code, pgErr.Message), true
}

// isolateFailingEvents stores a batch that failed with a data error. It commits the events in order, in halves,
// and rejects those that fail alone.
func isolateFailingEvents(ctx context.Context, db *postgres.DB, events []*Event) ([]AppendOutcome, error) {
	if len(events) == 1 {
		return appendOrReject(ctx, db, events[0])
	}
	var outcomes []AppendOutcome
	for half := range slices.Chunk(events, (len(events)+1)/2) {
		stored, err := appendBatch(ctx, db, half, nil)
		if _, isDataError := describeDataError(err); isDataError {
			stored, err = isolateFailingEvents(ctx, db, half)
		}
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, stored...)
	}
	return outcomes, nil
}

// appendOrReject rejects an event only if it fails both before and after a valid one is accepted.
func appendOrReject(ctx context.Context, db *postgres.DB, event *Event) ([]AppendOutcome, error) {
	if err := probeAppend(ctx, db); err != nil {
		return nil, fmt.Errorf("every event fails, so none is rejected: %w", err)
	}
	outcomes, err := appendBatch(ctx, db, []*Event{event}, nil)
	if reason, isDataError := describeDataError(err); isDataError {
		_, err = appendBatch(ctx, db, nil, []Rejection{event.toRejection(reason)})
		return []AppendOutcome{OutcomeRejected}, err
	}
	return outcomes, err
}

// probeAppend creates and updates a product in a transaction that WithConn rolls back.
func probeAppend(ctx context.Context, db *postgres.DB) error {
	productID := uuid.New().String()
	document := fmt.Appendf(nil, `{"product_id":%q,"product_name":"probe","description":"","tags":[]}`, productID)
	return db.WithConn(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		for seq := range int64(2) {
			tx := newAppendTx([]*Event{{
				ID: uuid.New(), ProductID: productID, Document: document, Embedding: make([]byte, 4),
				Origin: Origin{Source: "probe", SourceTime: time.Now(), Order: Order{Seq: seq}},
			}})
			batch, err := tx.stage(ctx, conn, nil)
			if err != nil {
				return err
			}
			batch.Queue("SET CONSTRAINTS ALL IMMEDIATE")
			if err := postgres.SendPrepared(ctx, conn, batch); err != nil {
				return err
			}
		}
		return nil
	})
}
