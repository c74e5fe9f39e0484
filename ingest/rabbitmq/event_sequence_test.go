package rabbitmq_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
)

// eventSequence generates unversioned events and records each product's expected final name. Even-numbered
// events go to products with only 5 events each, so that no later event masks an ordering error.
// Odd-numbered events update hotProductCount products repeatedly.
type eventSequence struct {
	setProperties func(n int, m message) message
	count         int
	expectedNames map[string]string
}

func (s *eventSequence) generateMessages(eventCount int) []message {
	const hotProductCount = 97
	if s.expectedNames == nil {
		s.expectedNames = map[string]string{}
	}
	messages := make([]message, eventCount)
	for i := range messages {
		n := s.count + i
		product := hotProductCount + n/10
		if n%2 == 1 {
			product = n % hotProductCount
		}
		event := Upsert(product, 0, fmt.Sprint("event ", n))
		if s.expectedNames[event.ID] = event.Name; n%7 == 3 {
			event.Op, s.expectedNames[event.ID] = "delete", Absent
		}
		messages[i] = s.setProperties(n, rabbittest.NewMessage(event, ""))
	}
	s.count += eventCount
	return messages
}

func keepMessage(_ int, m message) message { return m }

func withID(n int, m message) message {
	m.MessageId = fmt.Sprint(n)
	return m
}

// sendDuring publishes eventCount events: in small batches while action runs, and then in large ones.
func (s *eventSequence) sendDuring(f *fixture, eventCount int, action func()) {
	f.T.Helper()
	actionDone, publishErr := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for remaining := eventCount; remaining > 0 && err == nil; {
			batchSize := min(remaining, max(1, eventCount/200))
			select {
			case <-actionDone:
				batchSize = min(remaining, 1000)
			case <-time.After(10 * time.Millisecond):
			}
			err, remaining = f.Publisher.Publish(f.T.Context(), s.generateMessages(batchSize)...), remaining-batchSize
		}
		publishErr <- err
	}()
	action()
	close(actionDone)
	Must(f.T, <-publishErr)
}

// expectDelivered compares Postgres and both sinks with the published events.
func (s *eventSequence) expectDelivered(f *fixture) {
	f.T.Helper()
	flushQueue(f)
	f.WaitForDrain()
	Equal(f.T, "stored events", Query[int](f.T, f.DB, "SELECT count(DISTINCT document::json->>'product_name') FROM relay.events"), s.count)
	mismatchCount := 0
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(s.expectedNames)), 1000) {
		for sink, actualNames := range map[string]map[string]string{"OpenSearch": readOpenSearchNames(f, ids), "Qdrant": readQdrantNames(f, ids)} {
			for _, id := range ids {
				if name, present := actualNames[id]; present != (s.expectedNames[id] != Absent) || present && name != s.expectedNames[id] {
					if mismatchCount++; mismatchCount <= 5 {
						f.T.Errorf("%s has %q for %s, expected %q", sink, name, id, s.expectedNames[id])
					}
				}
			}
		}
	}
	Equal(f.T, "mismatched products", mismatchCount, 0)
}

func readOpenSearchNames(f *fixture, ids []string) map[string]string {
	reply := decodeJSON[struct {
		Docs []struct {
			ID     string   `json:"_id"`
			Source *Product `json:"_source"`
		}
	}](f.T, string(f.CallOpenSearch(http.MethodPost, f.Name+"/_mget", `{"ids":["`+strings.Join(ids, `","`)+`"]}`)))
	names := map[string]string{}
	for _, doc := range reply.Docs {
		if doc.Source != nil {
			names[doc.ID] = doc.Source.Name
		}
	}
	return names
}

func readQdrantNames(f *fixture, ids []string) map[string]string {
	request := &qdrant.GetPoints{CollectionName: f.Name, WithPayload: qdrant.NewWithPayload(true)}
	for _, id := range ids {
		request.Ids = append(request.Ids, qdrant.NewID(id))
	}
	found, err := f.Qdrant.Get(f.T.Context(), request)
	Must(f.T, err)
	names := map[string]string{}
	for _, point := range found {
		names[point.GetId().GetUuid()] = point.GetPayload()["product_name"].GetStringValue()
	}
	return names
}
