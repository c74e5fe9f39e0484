package outbox_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"uuid"

	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
)

func TestClaimRows_ConcurrentWorkersGetDisjointRows(t *testing.T) {
	t.Parallel()
	db, _ := NewDatabase(t)
	_, err := registry.RegisterSink(t.Context(), db, registry.SinkSpec{Name: "sink"})
	Must(t, err)
	const products, rounds = 200, 15
	change := func() {
		events := make([]*outbox.Event, products)
		for n := range events {
			events[n] = &outbox.Event{ID: uuid.New(), ProductID: ID(n), Document: []byte("{}"), Origin: outbox.Origin{SourceTime: time.Now()}}
		}
		_, err := outbox.Append(t.Context(), db, events, nil)
		Must(t, err)
	}

	var held sync.Map
	var claimed [4]int
	var changing atomic.Bool
	work := func(worker int) error {
		for {
			last := !changing.Load()
			_, err := outbox.ApplyDeferred(t.Context(), db, "sink", products*rounds)
			if err != nil {
				return err
			}
			claim, err := outbox.ClaimRows(t.Context(), db, outbox.ClaimRequest{Sink: "sink", Limit: 7, Lease: time.Hour})
			if err != nil || last && len(claim.Rows) == 0 && !claim.Deferred {
				return err
			}
			var settlements []outbox.Settlement
			for _, row := range claim.Rows {
				if other, taken := held.LoadOrStore(row.ProductID, worker); taken {
					return fmt.Errorf("workers %d and %d both hold %s", worker, other, row.ProductID)
				}
				settlements = append(settlements, outbox.Settlement{ProductID: row.ProductID, Status: outbox.StatusDelivered, DueIn: outbox.NeverDue})
			}
			claimed[worker] += len(claim.Rows)
			time.Sleep(2 * time.Millisecond) // the write
			for _, row := range claim.Rows {
				held.Delete(row.ProductID)
			}
			for len(settlements) > 0 {
				if settlements, err = outbox.SettleRows(t.Context(), db, "sink", claim.Fence, settlements); err != nil {
					return err
				}
			}
		}
	}

	changing.Store(true)
	var workers sync.WaitGroup
	for worker := range claimed {
		workers.Go(func() {
			if err := work(worker); err != nil {
				t.Error(err)
			}
		})
	}
	for range rounds { // new events and resets hit rows that are held
		change()
		Exec(t, db.Pool(), "UPDATE relay.outbox SET status = 'pending'")
	}
	changing.Store(false)
	workers.Wait()

	Equal(t, "delivered rows", Query[int](t, db.Pool(), "SELECT count(*) FROM relay.outbox WHERE status = 'delivered'"), products)
	for worker, rows := range claimed {
		Equal(t, fmt.Sprint("worker ", worker, " had rows"), rows > 0, true)
	}
}
