package admin_test

import (
	"testing"
	"time"
	"uuid"

	"indexrelay/internal/admin"
	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
)

func TestReadTrace_ExplainsOutcomeFromStoredOrderKeys(t *testing.T) {
	t.Parallel()
	db, _ := NewDatabase(t)
	appendEvent := func(messageID string, second int64) *outbox.Event {
		event := &outbox.Event{ID: uuid.New(), Source: "test", MessageID: messageID, SourceTime: time.Unix(second, 0), ProductID: ID(1), Document: []byte("{}")}
		_, err := outbox.Append(t.Context(), db, []*outbox.Event{event}, nil)
		Must(t, err)
		return event
	}
	readOutcomes := func() map[string]string {
		trace, err := admin.ReadTrace(t.Context(), db, ID(1), 10)
		Must(t, err)
		outcomes := map[string]string{}
		for _, event := range trace.Products[0].Events {
			outcomes[event.MessageID] = event.Why
		}
		return outcomes
	}
	const setKey = "UPDATE relay.products SET best_unversioned = $1"

	// A repeat of a queue's message advances its key and stores no event.
	repeated := appendEvent("first", 1)
	repeated.SourceTime = time.Unix(3, 0)
	Exec(t, db.Pool(), setKey, []byte(outbox.NewOrderKey(repeated)))
	appendEvent("second", 2)
	Equal(t, "between a message and its repeat", readOutcomes()["second"], "older than a repeat of test message first")

	Exec(t, db.Pool(), setKey, []byte("edited"))
	outcomes := readOutcomes()
	Equal(t, "the current event under a malformed key", outcomes["first"], "current")
	Equal(t, "another event under a malformed key", outcomes["second"], "unknown, since the product's row in relay.products has a malformed order key")
}
