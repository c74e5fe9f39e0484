package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

const (
	lease = 2 * time.Second
	// activeDuration is how long a product keeps changing: about the duration of a fault.
	activeDuration = 3 * time.Second
	// stallTimeout is how long waitForZero tolerates no progress. It exceeds a broker's longest redelivery delay.
	stallTimeout = 90 * time.Second
)

// broker is a source under test. To add one, implement this interface and call runSuite from a test.
type broker interface {
	// buildEnv returns one ingester's broker settings. addProxy takes a server's host and port, and
	// returns those of a proxy to it that only this ingester uses.
	buildEnv(addProxy func(addr string) string) Env
	// publish sends the bodies in order, retrying during the broker's own faults. It returns each
	// one's relay.events.message_id.
	publish(ctx context.Context, bodies [][]byte) (ids []string, err error)
	// listFaults returns the broker's own faults for one round; see newServerFaults.
	listFaults(r *suiteRun, random *rand.Rand) []fault
}

// replayingBroker can redeliver acked messages, so faults may make the database lose commits.
type replayingBroker interface {
	replay(ctx context.Context, since time.Time) error
}

// suiteRun is one run of the suite, with its own database, indexes and collections.
type suiteRun struct {
	t           *testing.T
	size        runSize
	servers     *devserver.Stack
	broker      broker
	dir         string // for the logs
	databaseURL string
	db          *pgxpool.Pool
	sinks       []sink
	processes   []*managedProcess
	serverLocks map[string]*sync.Mutex
	cluster     *devserver.PostgresCluster
	stream      *stream

	mu           sync.Mutex
	publishedIDs []string
}

// runSuite publishes through source under faults, and fails the test if a guarantee is violated.
func runSuite(t *testing.T, servers *devserver.Stack, source broker, size runSize) {
	seed := getSeed()
	fmt.Printf("%s: seed %d\n", t.Name(), seed)
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRun(t, servers, source, size, []string{"opensearch", "qdrant"}[seed%2])
	stream := newStream(random, size.eventCount, activeDuration.Seconds()/size.duration.Seconds())
	r.stream = stream
	plan := r.planFaults(random)
	for _, p := range r.processes {
		if p.getStartProgress() == 0 {
			Must(t, p.start())
		}
	}
	r.waitForZero("sinks have no target identity", "SELECT 2 - count(*) FROM relay.sinks WHERE identity <> ''")

	started := time.Now()
	var faults sync.WaitGroup
	faults.Go(func() { r.injectFaults(plan, started) })
	err := r.publishStream(stream, started)
	faults.Wait()
	Must(t, err)
	faultsEnded := time.Now()
	r.waitForDrain()
	timing := fmt.Sprintf("%.0f s under faults, %.0f s to drain", faultsEnded.Sub(started).Seconds(), time.Since(faultsEnded).Seconds())
	if !t.Failed() {
		r.injectLateWrites(stream, random)
		r.injectStaleSettle(stream, random)
	}

	r.printSummary(stream, plan, timing)
	r.checkOutcome(stream)
	if t.Failed() {
		t.Logf("seed %d; the logs are in %s", seed, r.dir)
	}
}

func newRun(t *testing.T, servers *devserver.Stack, source broker, size runSize, lateKind string) *suiteRun {
	name := fmt.Sprint("chaos", time.Now().UnixMilli())
	r := &suiteRun{t: t, size: size, servers: servers, broker: source, dir: filepath.Join(stackDir, name), serverLocks: map[string]*sync.Mutex{}}
	Must(t, os.Mkdir(r.dir, 0o755))
	var err error
	r.cluster, err = devserver.NewPostgresCluster(servers, postgresPrimary)
	Must(t, err)
	t.Cleanup(func() { postgresPrimary = r.cluster.GetPrimary(); r.cluster.Close() })
	admin, err := pgxpool.New(t.Context(), r.cluster.URL("postgres"))
	Must(t, err)
	defer admin.Close()
	Exec(t, admin, "CREATE DATABASE "+name)
	r.databaseURL = r.cluster.URL(name)
	r.db, err = pgxpool.New(t.Context(), r.databaseURL)
	Must(t, err)
	t.Cleanup(r.db.Close)
	r.sinks = []sink{
		{name: "opensearch", kind: "opensearch", target: name},
		{name: "qdrant", kind: "qdrant", target: name},
		{name: "late", kind: lateKind, target: name + "-late", startProgress: 0.35},
	}
	r.configureProcesses()
	return r
}

func (r *suiteRun) sleepUntil(started time.Time, progress float64) {
	time.Sleep(time.Until(started.Add(time.Duration(progress * float64(r.size.duration)))))
}

// publishStream spreads the messages evenly over the run's duration.
func (r *suiteRun) publishStream(s *stream, started time.Time) error {
	const tick = 50 * time.Millisecond
	sentCount := 0
	for batch := range slices.Chunk(s.messages, max(1, len(s.messages)/int(r.size.duration/tick))) {
		r.sleepUntil(started, float64(sentCount)/float64(len(s.messages)))
		if err := r.publishMessages(batch); err != nil {
			return err
		}
		sentCount += len(batch)
	}
	return nil
}

// publishMessages publishes batch and records the message ids.
func (r *suiteRun) publishMessages(batch []message) error {
	bodies := make([][]byte, len(batch))
	for i, m := range batch {
		bodies[i] = m.body
	}
	ids, err := r.broker.publish(r.t.Context(), bodies)
	for i, id := range ids {
		batch[i].id = id
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.publishedIDs = append(r.publishedIDs, ids...)
	return err
}

func (r *suiteRun) injectFaults(plan []fault, started time.Time) {
	var running sync.WaitGroup
	defer running.Wait()
	for i, f := range plan {
		r.sleepUntil(started, f.startProgress)
		running.Go(func() {
			f.targetLock.Lock()
			defer f.targetLock.Unlock()
			if testing.Verbose() {
				fmt.Printf("%6.1f s  fault %d of %d: %s: %s\n", time.Since(started).Seconds(), i+1, len(plan), f.target, f.kind)
			}
			if err := f.inject(r.t.Context()); err != nil {
				r.t.Errorf("%s: %s: %v", f.target, f.kind, err)
			}
		})
	}
}

func (r *suiteRun) printSummary(s *stream, plan []fault, timing string) {
	kinds := map[string]int{}
	for _, f := range plan {
		kinds[f.kind]++
	}
	fmt.Printf("%d messages about %d products, %d faults; %s\n", len(s.messages), len(s.sequences), len(plan), timing)
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		fmt.Printf("%6d  %s\n", kinds[kind], kind)
	}
}
