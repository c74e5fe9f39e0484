package maintenance

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qdrant/go-client/qdrant"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// startLoop calls step with 0, 1, 2... until stop is called. stop returns the number of calls.
func startLoop(t *testing.T, interval time.Duration, step func(n int) error) (stop func() int) {
	done := make(chan struct{})
	var running sync.WaitGroup
	stepCount := 0
	running.Go(func() {
		for ; ; stepCount++ {
			if err := step(stepCount); err != nil {
				if t.Context().Err() == nil {
					t.Error(err)
				}
				return
			}
			select {
			case <-done:
				stepCount++
				return
			case <-time.After(interval):
			}
		}
	})
	stop = sync.OnceValue(func() int { close(done); running.Wait(); return stepCount })
	t.Cleanup(func() { stop() })
	return stop
}

// startWriter continuously updates and deletes the products from 10 up to count. stop waits for delivery and
// returns each product's last name.
func startWriter(t *testing.T, f *Fixture, count int) (stop func() map[int]string) {
	names := map[int]string{}
	stopLoop := startLoop(t, 10*time.Millisecond, func(step int) error {
		var bodies []string
		for i := range 5 {
			n, version := 10+(step*5+i)*7%(count-10), int64(step*5+i+2)
			product := Upsert(n, version, fmt.Sprint("tent ", version))
			if names[n] = product.Name; version%3 == 0 {
				product, names[n] = Delete(n, version), Absent
			}
			bodies = append(bodies, string(product.JSON()))
		}
		_, err := f.DB.Exec(t.Context(), "SELECT relay.enqueue(body) FROM unnest($1::text[]) body", bodies)
		return err
	})
	return func() map[int]string {
		stopLoop()
		f.WaitForCondition("NOT EXISTS (TABLE relay.inbox)")
		waitForAllDrained(f)
		return names
	}
}

// startSearcher continuously searches both aliases, and fails the test on an error or on fewer than ten hits.
func startSearcher(t *testing.T, f *Fixture) (stop func() int) {
	f.CallOpenSearch(http.MethodPost, "/"+f.Name+"/_refresh", "")
	address, name := testenv.OpenSearchURL(t), f.Name
	return startLoop(t, 5*time.Millisecond, func(int) error {
		status, body, err := devserver.CallOpenSearch(t.Context(), address, http.MethodGet, "/"+name+"/_search?size=10&_source=false", "")
		if hits := strings.Count(string(body), `"_id"`); err != nil || status != http.StatusOK || hits != 10 {
			return fmt.Errorf("a reader of OpenSearch got %d hits, status %d: %w", hits, status, err)
		}
		points, err := f.Qdrant.Query(t.Context(), &qdrant.QueryPoints{CollectionName: name, Query: qdrant.NewQuery(1, 2, 3, 4)})
		if err != nil || len(points) != 10 {
			return fmt.Errorf("a reader of Qdrant got %d hits: %w", len(points), err)
		}
		return nil
	})
}
