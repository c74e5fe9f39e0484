package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"indexrelay/internal/admin"
	. "indexrelay/tests/relaytest"
)

func TestTraceAndForget_ExplainAndResetEventOrder(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Start("run")
	var ids []string
	publish := func(product Product, hour int) {
		product.UpdatedAt = fmt.Sprintf("2020-01-01T%02d:00:00Z", hour)
		ids = append(ids, f.Publish(product)...)
	}
	publish(Upsert(1, 0, "oldest"), 1)
	publish(Upsert(1, 0, "tied"), 2)
	publish(Delete(1, 0), 2)
	publish(Upsert(1, 999, "runaway"), 3)
	publish(Upsert(1, 2, "shadowed"), 4)
	f.WaitForDrain()
	readVerdicts := func(id string) string {
		why := map[string]string{}
		for _, event := range f.RunJSON[admin.Trace](0, "trace", id).Products[0].Events {
			why[event.MessageID] = event.Why
		}
		text := ""
		for _, id := range ids {
			text += why[id] + "\n"
		}
		return text
	}
	Equal(t, "verdicts", readVerdicts(ids[4]), fmt.Sprintf(`older than pubsub message %[1]s
same time as pubsub message %[1]s, which came later in its source
older than pubsub message %[2]s; only one has a version, so time decides
current
version 2 is below 999
`, ids[2], ids[3]))
	assertContainsWords(t, f.RunForOutput(0, "trace", "urn:uuid:"+ID(1), "--limit=2"), "Product "+ID(1), "runaway", "3 earlier events", "opensearch delivered", "qdrant delivered")

	f.RunForOutput(0, "forget", strings.ReplaceAll(ID(1), "-", ""))
	f.ExpectName(1, "runaway")
	assertContainsWords(t, readVerdicts(ID(1)), "set aside by forget current; its history is forgotten")
	publish(Upsert(1, 1, "restarted"), 0)
	f.WaitForDrain()
	f.ExpectName(1, "restarted")
	Equal(t, "verdicts after forget", readVerdicts(ID(1)), strings.Repeat("set aside by forget\n", 5)+"current\n")
	Equal(t, "events that may be pruned", Query[int](t, f.DB, "SELECT count(DISTINCT event_id) FROM relay.superseded"), 4)

	assertContainsWords(t, f.RunForOutput(3, "trace", "unknown"), "no product or message")
	assertContainsWords(t, f.RunForOutput(3, "forget", ID(2)), "no such product")
}
