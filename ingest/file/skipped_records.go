package file

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
	"uuid"

	"indexrelay/ingest"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
)

// skippedRecords tracks the records that were skipped because, in an earlier import, a later line
// replaced them. Storing one would rewind its product until that line comes again. If the file ends
// without that line, the record is stored after all.
type skippedRecords map[skippedKey]skippedRecord

type skippedKey struct {
	productID   string
	isVersioned bool
}

// skippedRecord refers to the stored copy, so that no payload stays in memory.
type skippedRecord struct {
	copyID    uuid.UUID
	seq       int64
	size      int
	messageID string
	updatedAt *time.Time // Postgres drops its nanoseconds
}

// trackBatch takes each batch once it is appended, in file order.
func (s skippedRecords) trackBatch(entries []ingest.Entry) {
	for _, entry := range entries {
		if entry.Result.Outcome == outbox.OutcomeRejected {
			continue
		}
		record := entry.Event
		policy, key := record.Policy.(*recordPolicy), skippedKey{record.ProductID, record.Version != nil}
		if policy.isCurrent {
			delete(s, skippedKey{record.ProductID, !key.isVersioned})
		}
		if policy.isLatest {
			delete(s, key)
		} else if policy.skippedCopyID != uuid.Nil() {
			s[key] = skippedRecord{policy.skippedCopyID, record.Order.Seq, record.Size(), record.MessageID, record.UpdatedAt}
		}
	}
}

// flushRecords appends the records that are still skipped at the end of the file, and passes each
// appended entry to observe.
func (s skippedRecords) flushRecords(ctx context.Context, db *postgres.DB, fileOrigin outbox.Origin, observe func(ingest.Entry)) error {
	const maxBatchRecords, maxBatchBytes = 200, 8 << 20
	for keys := slices.Collect(maps.Keys(s)); len(keys) > 0; {
		count := 0
		for size := 0; count < min(len(keys), maxBatchRecords) && size < maxBatchBytes; count++ {
			size += s[keys[count]].size
		}
		entries, err := s.readCopies(ctx, db, keys[:count], fileOrigin)
		if err != nil {
			return err
		} else if _, err := ingest.AppendEntries(ctx, db, entries); err != nil {
			return err
		}
		for _, entry := range entries {
			observe(entry)
		}
		keys = keys[count:]
	}
	return nil
}

func (s skippedRecords) readCopies(ctx context.Context, db *postgres.DB, keys []skippedKey, origin outbox.Origin) ([]ingest.Entry, error) {
	productIDs, eventIDs := make([]string, len(keys)), make([][16]byte, len(keys))
	for i, key := range keys {
		productIDs[i], eventIDs[i] = key.productID, s[key].copyID
	}
	type storedCopy struct {
		Deleted             bool
		Version             *int64
		Document, Embedding []byte
	}
	copies, err := db.QueryRows[storedCopy](ctx, postgres.AsyncCommit, "read skipped records", `
		SELECT e.deleted, e.version, e.document, e.embedding FROM unnest($1::text[], $2::uuid[]) WITH ORDINALITY k (product_id, id, n),
		LATERAL (SELECT * FROM relay.events WHERE product_id = k.product_id AND id = k.id OFFSET 0) e ORDER BY k.n`, productIDs, eventIDs)
	if err != nil {
		return nil, err
	} else if len(copies) < len(keys) {
		return nil, errors.New("events of an earlier import were pruned during this one; run it again")
	}
	entries := make([]ingest.Entry, len(keys))
	for i, stored := range copies {
		skipped := s[keys[i]]
		origin.MessageID, origin.Order.Seq = skipped.messageID, skipped.seq
		entries[i].Event = &outbox.Event{
			Origin: origin, ProductID: productIDs[i], Deleted: stored.Deleted, Version: stored.Version, UpdatedAt: skipped.updatedAt,
			Document: stored.Document, Embedding: stored.Embedding,
		}
		MarkAsReplayedRecord(entries[i].Event)
	}
	return entries, nil
}
