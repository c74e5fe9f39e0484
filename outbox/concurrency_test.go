package outbox_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"uuid"

	"golang.org/x/sync/errgroup"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestQueue_OpenTransactionBlocksNeitherAppendNorOtherSink(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpserts(5, 1)...)
	q.settle(q.claim(4), deliveredSettlement)
	inFlight := q.claim(1)
	operator := q.beginTransaction(resetSQL)

	// Any wait for the operator would last until the call timed out.
	q.append(newUpserts(6, 2)...)
	Equal(t, "rows that the settle skipped", q.settle(inFlight, deliveredSettlement), 1)
	other, err := outbox.ClaimRows(t.Context(), q.DB, outbox.ClaimRequest{Sink: "b", Limit: 10, Lease: time.Hour})
	Must(t, err)
	Equal(t, "rows for the other sink", len(other.Rows), 6)
	Equal(t, "pending in sink_lag", Query[int](t, q.pool, "SELECT pending FROM relay.sink_lag WHERE sink = 'a'"), 6)
	Equal(t, "rows that are not locked", len(q.claim(10).Rows), 1)

	Must(t, operator.Rollback(t.Context()))
	Equal(t, "rows that the next settle skipped", q.settle(inFlight, deliveredSettlement), 0)
	Equal(t, "changes made meanwhile", len(q.claim(10).Rows), 5)
}

func TestAppend_ConcurrentCallsAndResetsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	const ingesters, rounds = 4, 10
	for round := range rounds {
		events := newUpserts(50*(round+1), int64(round)) // some products are new
		rejections := make([]outbox.Rejection, 50)
		for i := range rejections {
			rejections[i].ID = uuid.New()
		}
		var group errgroup.Group
		var stored atomic.Int64
		for ingester := range ingesters {
			random := rand.New(rand.NewPCG(uint64(round), uint64(ingester)))
			var ownEvents []*outbox.Event
			for _, i := range random.Perm(len(events)) {
				ownEvents = append(ownEvents, new(*events[i]))
			}
			ownRejections := slices.Clone(rejections)
			random.Shuffle(len(rejections), func(i, j int) { ownRejections[i], ownRejections[j] = ownRejections[j], ownRejections[i] })
			group.Go(func() error {
				outcomes, err := outbox.Append(t.Context(), q.DB, ownEvents, ownRejections)
				stored.Add(int64(len(slices.DeleteFunc(outcomes, func(outcome outbox.AppendOutcome) bool { return outcome == outbox.OutcomeDuplicate }))))
				return err
			})
		}
		group.Go(func() error { _, err := q.pool.Exec(t.Context(), resetSQL); return err })
		Must(t, group.Wait())
		Equal(t, "messages stored", int(stored.Load()), len(events))
	}
	Equal(t, "rejections", Query[int](t, q.pool, "SELECT count(*) FROM relay.rejected"), 50*rounds)
}

func TestRegisterSink_IncludesProductsOfConcurrentAppend(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	finish := q.blockAppend(newUpsert(1, 1))
	registered := make(chan error, 1)
	go func() { registered <- q.addSink("new") }()
	testenv.WaitUntil(t, "registration waits or ends", func() bool { return len(registered) == 1 || q.countLockWaiters() == 2 })
	finish()
	Must(t, <-registered)
	Equal(t, "rows of the new sink", Query[int](t, q.pool, "SELECT count(*) FROM relay.outbox WHERE sink = 'new'"), 1)
}

func TestClaimRows_SkipsRowWithUncommittedChange(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1))
	// The row is pending already, so this commit does not mark it again.
	finish := q.blockAppend(newUpsert(1, 2))
	Equal(t, "rows claimed before the change is visible", len(q.claim(1).Rows), 0)
	finish()
	Equal(t, "rows claimed after", len(q.claim(1).Rows), 1)
	q.append(newUpsert(1, 3))
	Equal(t, "payload", string(q.read(ID(1))[0].Document), `{"v":3}`)
}

func TestAppend_FrozenClientReleasesLocks(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	q.append(newUpsert(1, 1))
	address, err := url.Parse(q.url)
	Must(t, err)
	proxy := testenv.NewProxy(t, address.Host)
	address.Host = proxy.Addr()
	frozen := q
	frozen.DB, err = postgres.Open(address.String())
	Must(t, err)
	defer frozen.Close()

	blocker := q.beginTransaction("SELECT FROM relay.products FOR UPDATE")
	done := frozen.startAppend(newUpsert(1, 2))
	testenv.WaitUntil(t, "it asks for the product's lock", func() bool { return q.countLockWaiters() == 1 })
	defer proxy.Hold()()
	Must(t, blocker.Rollback(t.Context()))
	testenv.WaitUntil(t, "it has the lock", func() bool { return q.countLockWaiters() == 0 })

	Equal(t, "the other ingester's event", q.append(newUpsert(1, 3))[0], outbox.OutcomeCurrent)
	if err := <-done; err == nil || !strings.Contains(err.Error(), "idle-in-transaction") {
		t.Errorf("the frozen ingester's commit: got %v", err)
	}
}

func TestQueue_SanitizesInvalidText(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	random := rand.New(rand.NewPCG(1, 1))
	noise := make([]byte, 100_000)
	for i := range noise {
		noise[i] = byte(random.IntN(256) * min(random.IntN(4)/3, 1)) // mostly NUL, which grows threefold
	}
	for n, text := range []string{"a\x00b", "a\xffb", "a\xed\xa0\x80b", "x" + strings.Repeat("é", 5000), string(noise)} {
		event := newUpsert(n, 1)
		event.MessageID, event.TraceParent = text, text
		_, err := outbox.Append(t.Context(), q.DB, []*outbox.Event{event}, []outbox.Rejection{{ID: uuid.New(), Origin: event.Origin, Reason: text, Body: []byte(text)}})
		Must(t, err)
		q.settle(q.claim(1), outbox.Settlement{Status: outbox.StatusDead, Error: text})
		Must(t, registry.RecordSinkHeartbeat(t.Context(), q.DB, "a", "", text))
		Equal(t, fmt.Sprint("copies of body ", n), Query[int](t, q.pool, "SELECT count(*) FROM relay.rejected WHERE body = $1", []byte(text)), 1)
	}
	for n := range 3 {
		q.expectRow(n, "dead 0 a\uFFFDb")
	}
}

// After a failover, a stale name can lead to the old primary, which is a replica by then.
func TestPool_DiscardsReadOnlyConnections(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	name := Query[string](t, q.pool, "SELECT current_database()")
	Exec(t, q.pool, "ALTER DATABASE "+name+" SET default_transaction_read_only = on")
	demoted := q
	var err error
	demoted.DB, err = postgres.Open(q.url)
	Must(t, err)
	defer demoted.Close()
	if err := <-demoted.startAppend(newUpsert(1, 1)); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Fatalf("append: got %v", err)
	}
	Exec(t, q.pool, "BEGIN READ WRITE; ALTER DATABASE "+name+" RESET default_transaction_read_only; COMMIT")
	demoted.append(newUpsert(1, 1))
}
