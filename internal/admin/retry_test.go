package admin_test

import (
	"bytes"
	"strings"
	"testing"

	"indexrelay/internal/admin"
	. "indexrelay/tests/relaytest"
)

func TestRetry_ResetsOnlyMatchingDeadRows(t *testing.T) {
	t.Parallel()
	f := New(t)
	addDeadRows(f, "a", 1, 2500, "too large: by far")
	addDeadRows(f, "a", 2501, 2510, "mapping")
	addDeadRows(f, "b", 1, 10, "too large")
	countDeadRows := func() string {
		return Query[string](t, f.DB, "SELECT string_agg(sink || dead, ' ' ORDER BY sink) FROM relay.sink_lag")
	}
	Equal(t, "dry run", f.RunJSON[admin.RetryResult](0, "retry", "--dry-run"), admin.RetryResult{DryRun: true, Matched: 2520})
	Equal(t, "after a dry run", countDeadRows(), "a2510 b10")
	assertContainsWords(t, f.RunForOutput(0, "retry", "--product", "{"+ID(1)+"}"), "Retrying 2 dead rows.")
	assertContainsWords(t, f.RunForOutput(0, "retry", "--product", ID(2), "--cause=mapping"), "No dead row matches.")
	f.RunForOutput(0, "retry", "--sink=a", "--cause=too large")
	Equal(t, "after a retry by sink and cause", countDeadRows(), "a10 b9")

	tx, err := f.DB.Begin(t.Context())
	Must(t, err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	_, err = tx.Exec(t.Context(), "SELECT FROM relay.outbox WHERE product_id = $1 FOR UPDATE", ID(2505))
	Must(t, err)
	Equal(t, "with a locked row", f.RunJSON[admin.RetryResult](3, "retry"), admin.RetryResult{Matched: 19, Retried: 18})
	Equal(t, "rows due with no attempts", Query[int](t, f.DB, "SELECT count(*) FROM relay.outbox WHERE attempts = 0 AND due_at <= now()"), 2519)
}

func TestRetryAndPause_InvalidArgumentsChangeNothing(t *testing.T) {
	t.Parallel()
	f := New(t)
	addDeadRows(f, "a", 1, 1, "refused")
	for command, problem := range map[string]string{
		"retry --cause=":             "cannot be empty",
		"retry --sink=b":             "the sinks are a",
		"retry --discard --cause=x":  "need --rejected",
		"retry --rejected --discard": "needs --cause",
		"retry --rejected --sink=a":  "has no sink",
		"pause a b":                  "the sinks are a",
	} {
		assertContainsWords(t, f.RunForOutput(2, strings.Fields(command)...), problem)
	}
	Equal(t, "unchanged", Query[bool](t, f.DB, "SELECT dead = 1 AND NOT paused FROM relay.sink_lag"), true)
}

func TestRetryRejected_KeepsTheOriginalSourceTime(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	newEventWithInvalidOp := func(n int) []byte {
		return bytes.Replace(Upsert(n, 0, "rejected").JSON(), []byte("{"), []byte(`{"op":"changed",`), 1)
	}
	ids := f.PublishRaw(newEventWithInvalidOp(1), newEventWithInvalidOp(2), []byte("{}"), []byte("\xff\x00"))
	f.Publish(Delete(2, 0))
	Equal(t, "most frequent cause", readStatus(f).Rejected.Causes[0].Cause, "op: must be upsert or delete")
	assertContainsWords(t, f.RunForOutput(0, "trace", ids[2]), "product_id: missing")
	assertContainsWords(t, f.RunForOutput(0, "trace", ID(1)), ids[0], "ORDINARY_FIELDS=op")

	retry := []string{"retry", "--rejected", "--ordinary-fields=op"}
	Equal(t, "dry run", f.RunJSON[admin.RejectedRetryResult](0, append(retry, "--dry-run")...), admin.RejectedRetryResult{DryRun: true, Matched: 4, Accepted: 2, Invalid: 2})
	Equal(t, "rejected after a dry run", readStatus(f).Rejected.Count, 4)
	Equal(t, "retry", f.RunJSON[admin.RejectedRetryResult](3, retry...), admin.RejectedRetryResult{Matched: 4, Accepted: 2, Invalid: 2})
	f.WaitForDrain()
	f.ExpectName(1, "rejected")
	f.ExpectName(2, Absent)

	assertContainsWords(t, f.RunForOutput(0, "retry", "--rejected", "--discard", "--cause=product_id: missing", "--dry-run"), "Would discard 1 rejected message.")
	assertContainsWords(t, f.RunForOutput(0, "retry", "--rejected", "--discard", "--cause=product_id: missing"), "Discarded 1 rejected message.")
	Equal(t, "remaining messages", Query[string](t, f.DB, "SELECT string_agg(message_id, ' ') FROM relay.rejected"), ids[3])
	f.RunForOutput(0, "retry", "--rejected", "--discard", "--message", ids[3])
	Equal(t, "rejected at the end", readStatus(f).Rejected.Count, 0)
}
