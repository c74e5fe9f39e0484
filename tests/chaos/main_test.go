package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

var (
	long     = flag.Bool("long", false, "run at full size, as `make chaos` does")
	seedFlag = flag.Uint64("seed", 0, "seed of the events and faults; by default 1, or a new one with -long")
)

// runSize sets the size of a run. A round has about 45 faults. Points in a run are given as
// progress: the fraction of duration that has elapsed, from 0 to 1.
type runSize struct {
	eventCount, roundCount int
	duration               time.Duration
	// openSearchOutages are the progress values at which OpenSearch alternately crashes and restarts.
	openSearchOutages []float64
	// databaseReplacements are the progress values at which Postgres is replaced; see planDatabaseFaults.
	databaseReplacements []float64
}

var (
	shortRun = runSize{eventCount: 5000, roundCount: 1, duration: 35 * time.Second, openSearchOutages: []float64{0.8}, databaseReplacements: []float64{0.1, 0.45}}
	longRun  = runSize{eventCount: 200_000, roundCount: 6, duration: 7 * time.Minute, openSearchOutages: []float64{0.2, 0.45, 0.7},
		databaseReplacements: []float64{0.05, 0.13, 0.33, 0.55, 0.63, 0.83}}
)

func selectRunSize() runSize {
	if *long {
		return longRun
	}
	return shortRun
}

var getSeed = sync.OnceValue(func() uint64 {
	if *seedFlag == 0 && *long {
		return 1 + rand.Uint64N(1e9)
	}
	return max(*seedFlag, 1)
})

// postgresPrimary loses the last seconds of commits in a crash, except those of transactions that
// set synchronous_commit. Each failover replaces it.
var postgresPrimary = devserver.Postgres.With(map[string]string{
	"synchronous_commit": "off", "wal_writer_delay": "5s", "shared_buffers": "256MB",
})

// stackDir is the directory of the private servers, which the package's tests use sequentially.
var stackDir string

// startPrivateServers starts Postgres, both sinks and brokers, unless an earlier test started them.
func startPrivateServers(t *testing.T, brokers ...devserver.Kind) *devserver.Stack {
	t.Helper()
	kinds := append([]devserver.Kind{postgresPrimary, devserver.OpenSearch, devserver.Qdrant}, brokers...)
	servers, err := devserver.Up(t.Context(), devserver.Config{Dir: stackDir, Servers: kinds})
	Must(t, err)
	for _, kind := range kinds {
		fmt.Printf("%-10s  %s\n", kind, servers.Describe(kind))
	}
	return servers
}

func TestMain(m *testing.M) {
	var err error
	if stackDir, err = os.MkdirTemp("", "indexrelay-chaos-"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	code := m.Run()
	if err = devserver.Open(stackDir).Down(context.Background()); err == nil && code == 0 {
		err = os.RemoveAll(stackDir)
	}
	if err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}
