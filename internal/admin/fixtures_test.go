package admin_test

import (
	"strings"
	"testing"

	"indexrelay/internal/admin"
	. "indexrelay/tests/relaytest"
)

// assertContainsWords fails the test unless text, with its whitespace collapsed, contains every part.
func assertContainsWords(t testing.TB, text string, parts ...string) {
	t.Helper()
	AssertContains(t, strings.Join(strings.Fields(text), " "), parts...)
}

func readStatus(f *Fixture) admin.Status {
	f.T.Helper()
	status, err := admin.ReadStatus(f.T.Context(), f.Postgres)
	Must(f.T, err)
	return status
}

// describeSink returns a sink's state and problem codes, such as "stalled: no_worker".
func describeSink(f *Fixture, name string) string {
	for _, sink := range readStatus(f).Sinks {
		if sink.Name == name {
			return string(sink.State) + ":" + formatProblemCodes(sink.Problems)
		}
	}
	return "not registered"
}

func formatProblemCodes(problems []admin.Problem) (text string) {
	for _, problem := range problems {
		text += " " + problem.Code
	}
	return text
}

// addDeadRows inserts dead rows with lastError for the product numbers from first to last.
func addDeadRows(f *Fixture, sink string, first, last int, lastError string) {
	Exec(f.T, f.DB, "INSERT INTO relay.sinks (name, kind, target, fields) VALUES ($1, 'qdrant', 't', '{}') ON CONFLICT DO NOTHING", sink)
	Exec(f.T, f.DB, `
		INSERT INTO relay.outbox (sink, product_id, status, due_at, attempts, last_error)
		SELECT $1, '00000000-0000-4000-8000-' || lpad(n::text, 12, '0'), 'dead', 'infinity', 3, $4 FROM generate_series($2::int, $3::int) n`,
		sink, first, last, lastError)
}
