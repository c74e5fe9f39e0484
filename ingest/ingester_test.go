package ingest_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"indexrelay/ingest"
	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// repeatingSource submits one body repeatedly, as fast as the ingester accepts it.
type repeatingSource struct {
	body              []byte
	messages          int
	submitted, stored atomic.Int64
}

func (f *repeatingSource) Receive(ctx context.Context, submit ingest.Submit) error {
	for n := range f.messages {
		err := submit(ctx, ingest.Message{Origin: outbox.Origin{MessageID: fmt.Sprint(n)}, Body: f.body, Done: func(result ingest.Result) {
			if result.Stored() {
				f.stored.Add(1)
			}
		}})
		if err != nil {
			return err
		}
		f.submitted.Add(1)
	}
	return nil
}

func TestIngester_BlockedCommitAcksNothingAndBoundsQueue(t *testing.T) {
	t.Parallel()
	huge := Upsert(1, 1, "tent")
	huge.Description = strings.Repeat("x", 10_000_000)
	for name, c := range map[string]struct {
		source       *repeatingSource
		maxSubmitted int64
	}{
		"10 MB events":           {&repeatingSource{body: huge.JSON(), messages: 4}, 1},
		"10 MB invalid messages": {&repeatingSource{body: []byte(huge.Description), messages: 4}, 1},
		"small events":           {&repeatingSource{body: Upsert(1, 1, "tent").JSON(), messages: 1000}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, _ := NewDatabase(t)
			blocker, err := db.Pool().Begin(t.Context())
			Must(t, err)
			_, err = blocker.Exec(t.Context(), "LOCK relay.events, relay.rejected")
			Must(t, err)
			ingester, err := ingest.New(ingest.Config{MaxMessages: 100}, db, slog.New(slog.DiscardHandler))
			Must(t, err)
			done := make(chan error)
			go func() { done <- ingester.Run(t.Context(), c.source) }()

			testenv.WaitUntil(t, "the commit has waited a second", func() bool {
				return Query[bool](t, db.Pool(), `SELECT EXISTS (SELECT FROM pg_stat_activity
					WHERE datname = current_database() AND wait_event_type = 'Lock' AND now() - query_start > '1 second')`)
			})
			Equal(t, "acked before the commit", c.source.stored.Load(), 0)
			held := c.source.submitted.Load()
			Equal(t, fmt.Sprint(held, " queued messages is within the bound"), held <= c.maxSubmitted, true)
			Must(t, blocker.Rollback(t.Context()))
			Must(t, <-done)
			Equal(t, "acked in the end", int(c.source.stored.Load()), c.source.messages)
		})
	}
}

// recyclingSource overwrites each recycled body, as the next message would.
type recyclingSource [][]byte

func (s recyclingSource) Receive(ctx context.Context, submit ingest.Submit) error {
	for _, body := range s {
		if err := submit(ctx, ingest.Message{Body: body, Recycle: func(body []byte) { clear(body) }, Done: func(ingest.Result) {}}); err != nil {
			return err
		}
	}
	return nil
}

func TestIngester_RecycledBodyIsNotStored(t *testing.T) {
	t.Parallel()
	db, _ := NewDatabase(t)
	ingester, err := ingest.New(ingest.Config{MaxMessages: 100}, db, slog.New(slog.DiscardHandler))
	Must(t, err)
	valid := Upsert(1, 1, "tent").JSON()
	Must(t, ingester.Run(t.Context(), recyclingSource{valid, []byte("no event")}))
	Equal(t, "the valid body's first byte, once recycled", valid[0], 0)
	Equal(t, "event", Query[string](t, db.Pool(), "SELECT document::json ->> 'product_name' FROM relay.events"), "tent")
	Equal(t, "rejected body", string(Query[[]byte](t, db.Pool(), "SELECT body FROM relay.rejected")), "no event")
}
