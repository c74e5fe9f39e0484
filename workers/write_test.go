package workers

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"indexrelay/outbox"
)

func TestRecordOutcome(t *testing.T) {
	unknownError := &Failure{Class: ErrorUnknown, Cause: "400 script_exception", Detail: "compile error"}
	for name, c := range map[string]struct {
		failedIsDelete, successIsDelete bool
		expected                        outbox.Status
	}{
		"DeleteIsNoEvidenceForUpsert": {false, true, outbox.StatusPending},
		"UpsertIsNoEvidenceForDelete": {true, false, outbox.StatusPending},
		"UpsertIsEvidenceForUpsert":   {false, false, outbox.StatusDead},
		"DeleteIsEvidenceForDelete":   {true, true, outbox.StatusDead},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newDispatcher(dispatcherConfig{config: Config{MaxAttempts: 1, BatchSize: 10}, log: slog.New(slog.DiscardHandler)})
				group := requestGroup{rows: []outbox.Row{{Failed: true}, {}}, items: []outbox.Item{{Deleted: c.failedIsDelete}, {Deleted: c.successIsDelete}}}
				started := time.Now()
				time.Sleep(time.Millisecond)
				if actual := d.recordOutcome(1, group, started, []*Failure{unknownError, nil}, false)[0].Status; actual != c.expected {
					t.Errorf("status: got %s, expected %s", actual, c.expected)
				}

				// The last error persists between retries, while the other operation succeeds.
				time.Sleep(maxOutageDelay)
				d.recordOutcome(2, requestGroup{rows: group.rows[1:], items: group.items[1:]}, time.Now(), []*Failure{nil}, false)
				expected := map[outbox.Status]string{outbox.StatusPending: "400 script_exception: compile error"}[c.expected]
				if actual := d.batches.getLastError(); actual != expected {
					t.Errorf("last error: got %q, expected %q", actual, expected)
				}
			})
		})
	}
}
