package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

// findings maps a category of violation to its instances.
type findings map[string][]string

func (f findings) add(category, format string, args ...any) {
	f[category] = append(f[category], fmt.Sprintf(format, args...))
}

// checkOutcome compares the sinks and the database with what was published. It uses none of the product's code.
func (r *suiteRun) checkOutcome(s *stream) {
	found := findings{}
	for _, sink := range r.sinks {
		stored, isSame := r.readSink(sink), isSameDocument
		if sink.kind == "qdrant" {
			isSame = isSamePoint
		}
		fmt.Printf("sink %s (%s) holds %d products\n", sink.name, sink.kind, len(stored))
		compareSink(found, sink.name, s.sequences, stored, isSame)
	}
	r.checkMessageOutcomes(found, s)
	for _, p := range r.processes {
		for _, err := range []error{p.checkAlive(), p.checkLog()} {
			if err != nil {
				r.t.Error(err)
			}
		}
	}
	for _, category := range slices.Sorted(maps.Keys(found)) {
		r.t.Errorf("%d %s, such as %s", len(found[category]), category, found[category][0])
	}
	if len(found) == 0 {
		fmt.Println("0 stale, 0 missing, 0 present after deletion, 0 messages unaccounted for, 0 dead rows")
	}
}

func compareSink(found findings, sink string, sequences []eventSequence, stored map[string]Product, isSame func(got, expected Product) bool) {
	for _, sequence := range sequences {
		expected := sequence.getFinalEvent()
		got, present := stored[expected.ID]
		delete(stored, expected.ID)
		switch deleted := expected.Op == "delete"; {
		case deleted && present:
			found.add("deleted products are in sink "+sink, "%q", got.Name)
		case !deleted && !present:
			found.add("products are missing from sink "+sink, "%q", expected.Name)
		case !deleted && !isSame(got, expected):
			found.add("products are stale in sink "+sink, "%q, expected %q", got.Name, expected.Name)
		}
	}
	for id := range stored {
		found.add("products that were never published are in sink "+sink, "%s", id)
	}
}

func isSameDocument(got, expected Product) bool {
	return got.Name == expected.Name && got.Description == expected.Description && slices.Equal(got.Tags, expected.Tags)
}

// isSamePoint accounts for Qdrant's normalization of cosine vectors.
func isSamePoint(got, expected Product) bool {
	var sumOfSquares float64
	for _, x := range expected.Embedding {
		sumOfSquares += float64(x * x)
	}
	return got.Name == expected.Name && slices.EqualFunc(got.Embedding, expected.Embedding, func(actual, published float32) bool {
		return math.Abs(float64(actual)-float64(published)/math.Sqrt(sumOfSquares)) < 1e-5
	})
}

// checkMessageOutcomes checks each message's outcome in relay.deliveries and relay.rejected.
func (r *suiteRun) checkMessageOutcomes(found findings, s *stream) {
	rows, _ := r.db.Query(r.t.Context(), `
		SELECT message_id, string_agg(DISTINCT status, ' and ') FROM relay.deliveries GROUP BY 1 HAVING count(DISTINCT sink) = $1
		UNION ALL SELECT message_id, 'rejected' FROM relay.rejected`, len(r.sinks))
	outcomes := map[string]string{}
	var id, outcome string
	_, err := pgx.ForEachRow(rows, []any{&id, &outcome}, func() error { outcomes[id] = outcome; return nil })
	Must(r.t, err)

	delivered := map[string]bool{}
	for _, m := range s.messages {
		switch outcome := outcomes[m.id]; {
		case outcome == "":
			found.add("messages are unaccounted for", "message %s", m.id)
		case m.isFinal && outcome == "delivered":
			delivered[m.productID] = true
		case m.productID == "" && outcome != "rejected", m.productID != "" && outcome != "superseded":
			found.add("messages have the wrong outcome", "message %s, which is %s: %.120s", m.id, outcome, m.body)
		}
	}
	for _, sequence := range s.sequences {
		if id := sequence.getFinalEvent().ID; !delivered[id] {
			found.add("products have no delivered message", "%s", id)
		}
	}
	for _, row := range Query[[]string](r.t, r.db, `SELECT array(
		SELECT concat_ws(' ', sink, product_id, status, last_error) FROM relay.outbox WHERE status <> 'delivered')`) {
		found.add("rows are dead or undelivered", "%s", row)
	}
}

func (r *suiteRun) readSink(s sink) map[string]Product {
	if s.kind == "qdrant" {
		return r.readQdrant(s.target)
	}
	return r.readOpenSearch(s.target)
}

func (r *suiteRun) readOpenSearch(index string) map[string]Product {
	post := func(path, body string) []byte {
		status, reply, err := devserver.CallOpenSearch(r.t.Context(), r.servers.URL(devserver.OpenSearch), http.MethodPost, path, body)
		if err != nil || status != http.StatusOK {
			r.t.Fatalf("%s: %d %s %v", path, status, reply, err)
		}
		return reply
	}
	post(index+"/_refresh", "")
	stored := map[string]Product{}
	for reply := post(index+"/_search?scroll=5m&allow_partial_search_results=false", `{"size":5000,"sort":"_doc"}`); ; {
		var page struct {
			Scroll string `json:"_scroll_id"`
			Hits   struct {
				Hits []struct {
					ID     string  `json:"_id"`
					Source Product `json:"_source"`
				}
			}
		}
		Must(r.t, json.Unmarshal(reply, &page))
		if len(page.Hits.Hits) == 0 {
			return stored
		}
		for _, hit := range page.Hits.Hits {
			stored[hit.ID] = hit.Source
		}
		reply = post("_search/scroll", fmt.Sprintf(`{"scroll":"5m","scroll_id":%q}`, page.Scroll))
	}
}

func (r *suiteRun) readQdrant(collection string) map[string]Product {
	client, err := devserver.DialQdrant(r.servers.URL(devserver.Qdrant))
	Must(r.t, err)
	defer client.Close()
	stored := map[string]Product{}
	request := &qdrant.ScrollPoints{
		CollectionName: collection, Limit: new(uint32(5000)), WithPayload: qdrant.NewWithPayload(true), WithVectors: qdrant.NewWithVectors(true),
	}
	for {
		points, next, err := client.ScrollAndOffset(r.t.Context(), request)
		Must(r.t, err)
		for _, point := range points {
			stored[point.GetId().GetUuid()] = Product{
				Name: point.GetPayload()["product_name"].GetStringValue(), Embedding: point.GetVectors().GetVector().GetDense().GetData(),
			}
		}
		if request.Offset = next; next == nil {
			return stored
		}
	}
}
