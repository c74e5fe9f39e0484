package outbox

import (
	"bytes"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Product is a row of relay.products while a transaction holds its lock.
type Product struct {
	LatestEvents

	id  string
	tid pgtype.TID // invalid for a product that is not stored yet
	// initial is LatestEvents as the transaction read it.
	initial    LatestEvents
	events     []*Event
	background bool
	// tiedEvents is the column tied_events.
	tiedEvents  [][16]byte
	tiesChanged bool
}

func (p *Product) isStored() bool { return p.tid.Valid }

func (p *Product) hasAdvanced() bool {
	return !bytes.Equal(p.Versioned, p.initial.Versioned) || !bytes.Equal(p.Unversioned, p.initial.Unversioned)
}

// maxTiedEvents is the most messages in one Pub/Sub publish request.
const maxTiedEvents = 1000

// RecordLostTie keeps an event recognisable as stored after it has been pruned. Its order key alone
// would not show that it lost, so a redelivery could win the same tie.
func (p *Product) RecordLostTie(eventID uuid.UUID) {
	p.tiedEvents = append(p.tiedEvents[max(0, len(p.tiedEvents)+1-maxTiedEvents):], eventID)
	p.tiesChanged = true
}

// ClearLostTies drops the ids from RecordLostTie.
func (p *Product) ClearLostTies() { p.tiedEvents, p.tiesChanged = nil, true }

// queueLatestEvents saves products that this transaction has locked.
func queueLatestEvents(batch *pgx.Batch, products []*Product) {
	n := len(products)
	if n == 0 {
		return
	}
	tids, versioned, unversioned := make([]pgtype.TID, n), make([][]byte, n), make([][]byte, n)
	eventIDs, deleted, sizes := make([][16]byte, n), make([]bool, n), make([]int32, n)
	for i, p := range products {
		current := p.Current()
		tids[i], versioned[i], unversioned[i] = p.tid, p.Versioned, p.Unversioned
		eventIDs[i], deleted[i], sizes[i] = current.EventID(), current.IsDelete(), current.size()
	}
	batch.Queue(`
		UPDATE relay.products p
		SET best_versioned = u.versioned, best_unversioned = u.unversioned,
			current_event = u.event, deleted = u.deleted, size = u.size
		FROM unnest($1::tid[], $2::bytea[], $3::bytea[], $4::uuid[], $5::boolean[], $6::integer[])
			u (tid, versioned, unversioned, event, deleted, size)
		WHERE p.ctid = u.tid`, tids, versioned, unversioned, eventIDs, deleted, sizes)
}

// queueTies must follow queueLatestEvents, which finds rows by a ctid that this changes.
func queueTies(batch *pgx.Batch, products []*Product) {
	for _, p := range products {
		if p.tiesChanged {
			batch.Queue("UPDATE relay.products SET tied_events = $2 WHERE product_id = $1", p.id, p.tiedEvents)
		}
	}
}

type eventKey struct {
	productID string
	eventID   uuid.UUID
}

// queueSuperseded starts the retention period of events, for PruneEvents.
func queueSuperseded(batch *pgx.Batch, keys []eventKey) {
	if len(keys) == 0 {
		return
	}
	productIDs, eventIDs := make([]string, len(keys)), make([][16]byte, len(keys))
	for i, key := range keys {
		productIDs[i], eventIDs[i] = key.productID, key.eventID
	}
	batch.Queue(`INSERT INTO relay.superseded (product_id, event_id) SELECT unnest($1::text[]), unnest($2::uuid[])`,
		productIDs, eventIDs)
}
