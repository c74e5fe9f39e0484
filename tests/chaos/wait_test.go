package chaos

import (
	"slices"
	"time"
)

// waitForDrain waits until no work is left, including repeated deletes.
func (r *suiteRun) waitForDrain() {
	r.waitForStored()
	r.waitForZero("rows are still due", `SELECT (SELECT count(*) FROM relay.outbox WHERE due_at < 'infinity')
		+ (SELECT count(*) FROM relay.deferred) + (SELECT $1 - count(*) FROM relay.sinks WHERE backfill_after IS NULL)`, len(r.sinks))
}

// waitForStored waits until Postgres holds every message that has been published so far.
func (r *suiteRun) waitForStored() {
	r.mu.Lock()
	ids := slices.Clone(r.publishedIDs)
	r.mu.Unlock()
	r.waitForZero("messages are not in Postgres", `SELECT count(*) FROM (SELECT unnest($1::text[])
		EXCEPT SELECT message_id FROM relay.events EXCEPT SELECT message_id FROM relay.rejected) missing`, ids)
}

// waitForZero polls countQuery until it returns 0. It fails the test if the count does not decrease for stallTimeout.
func (r *suiteRun) waitForZero(description, countQuery string, args ...any) {
	minimum, lastDecrease := -1, time.Now()
	var err error
	for ; time.Since(lastDecrease) < stallTimeout; time.Sleep(500 * time.Millisecond) {
		var count int
		if err = r.db.QueryRow(r.t.Context(), countQuery, args...).Scan(&count); err != nil {
			continue // a connection from before a crash, or no schema yet
		} else if count == 0 {
			return
		} else if minimum < 0 || count < minimum {
			minimum, lastDecrease = count, time.Now()
		}
	}
	r.t.Errorf("%d %s; the count did not decrease for %s (last query error: %v)", minimum, description, stallTimeout, err)
}
