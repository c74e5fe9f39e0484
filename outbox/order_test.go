package outbox_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
)

var baseTime = time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC)

// newRandomHistory draws from few values, so that ties are common. Source order is unique unless tied.
func newRandomHistory(random *rand.Rand, tied bool) []outbox.Event {
	versions := []int64{math.MinInt64, -1, 0, 1, 255, 256, math.MaxInt64}
	times := []time.Time{baseTime.AddDate(-100, 0, 0), baseTime, baseTime.Add(1), baseTime.Add(time.Second), baseTime.Add(2 * time.Second)}
	history := make([]outbox.Event, 2+random.IntN(5))
	for i := range history {
		e := &history[i]
		e.Document, e.Deleted, e.SourceTime = fmt.Append(nil, i), random.IntN(3) == 0, baseTime
		binary.BigEndian.PutUint64(e.ID[:], random.Uint64())
		if !tied {
			e.SourceTime, e.Order.Seq = baseTime.Add(time.Duration(i/2)*time.Second), int64(i)
		}
		if random.IntN(2) == 0 {
			e.Version = &versions[random.IntN(len(versions))]
		}
		if random.IntN(2) == 0 {
			e.UpdatedAt = &times[random.IntN(len(times))]
		}
	}
	return history
}

// modelCurrentEvent is the documented rule, implemented independently.
func modelCurrentEvent(history []outbox.Event) outbox.Event {
	byTime := func(a, b outbox.Event) int {
		return cmp.Or(cmp.Or(a.UpdatedAt, &a.SourceTime).Compare(*cmp.Or(b.UpdatedAt, &b.SourceTime)), cmp.Compare(a.Order.Seq, b.Order.Seq))
	}
	var versioned, candidates []outbox.Event
	for _, e := range history {
		if e.Version != nil {
			versioned = append(versioned, e)
		} else {
			candidates = append(candidates, e)
		}
	}
	if len(versioned) > 0 {
		candidates = append(candidates, slices.MaxFunc(versioned, func(a, b outbox.Event) int {
			return cmp.Or(cmp.Compare(*a.Version, *b.Version), byTime(a, b))
		}))
	}
	return slices.MaxFunc(candidates, byTime)
}

// Each history is appended to several products, each in another order, with duplicates, over many commits.
func TestAppend_CurrentEventIsIndependentOfOrderDuplicatesAndPruning(t *testing.T) {
	t.Parallel()
	const histories, orders, commits = 200, 6, 8
	q, random := newFixture(t), rand.New(rand.NewPCG(1, 1))
	var eventHistories [histories][]outbox.Event
	var batches [commits][]*outbox.Event
	var ids []string
	for h := range eventHistories {
		eventHistories[h] = newRandomHistory(random, h%4 == 0)
		for range orders {
			product := len(ids)
			ids = append(ids, ID(product))
			for _, event := range eventHistories[h] {
				event.ProductID = ID(product)
				binary.BigEndian.PutUint64(event.ID[8:], uint64(product))
				for range 1 + random.IntN(3)/2 {
					batch := &batches[random.IntN(commits)]
					*batch = slices.Insert(*batch, random.IntN(len(*batch)+1), new(event))
				}
			}
		}
	}
	for _, batch := range batches {
		q.append(batch...)
		_, err := outbox.PruneEvents(t.Context(), q.DB, 0, 100_000)
		Must(t, err)
	}

	items := q.read(ids...)
	Equal(t, "products", len(items), histories*orders)
	for i, item := range items {
		h := i / orders
		expected := outbox.Event{Document: items[h*orders].Document, Deleted: items[h*orders].Deleted} // a full tie may end either way
		if h%4 != 0 {
			expected = modelCurrentEvent(eventHistories[h])
		}
		if item.Missing || string(item.Document) != string(expected.Document) || item.Deleted != expected.Deleted {
			t.Fatalf("history %d, order %d: got %+v, expected event %s", h, i%orders, item, expected.Document)
		}
	}
}

func TestAppend_LateVersionKeepsUnversionedDelete(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	first, second, deletion := newUpsert(1, 1), newUpsert(1, 2), newDelete(1, 0)
	first.UpdatedAt, second.UpdatedAt = new(baseTime), new(baseTime.Add(time.Second))
	deletion.UpdatedAt, deletion.Version = new(baseTime.Add(2*time.Second)), nil
	q.append(first)
	q.append(deletion)
	Equal(t, "outcome of the late version", q.append(second)[0], outbox.OutcomeSuperseded)
	Equal(t, "deleted", q.read(ID(1))[0].Deleted, true)
}
