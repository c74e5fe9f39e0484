// Command bench is `make bench`. It measures the indexrelay binary, with default settings, against
// Bento on private servers. It reads /proc, so it runs on Linux only.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tools/devserver"
)

// Options are the benchmark's flags.
type Options struct {
	Bento  string   `type:"existingfile" help:"Bento's binary, to compare with indexrelay."`
	Binary []string `placeholder:"NAME=PATH" sep:"none" help:"Another indexrelay binary to add to the throughput tables. Repeatable."`
	Runs   int      `default:"3" help:"Number of interleaved runs per median."`
	Only   []string `help:"Scenarios to run: 384, 1536, skewed, indexing, latency, outage, delay, rabbitmq, scale."`
	Size   float64  `default:"1" help:"Multiplies the number of events in every scenario."`
	Seed   uint64   `default:"1" help:"Seed of the events."`
	Chart  string   `help:"File to write the throughput chart to, as SVG."`
	Keep   bool     `help:"Leave the servers running and warm for the next run."`
}

// benchmark holds the options, the servers and the report of one invocation.
type benchmark struct {
	Options
	*devserver.Progress
	report  *report
	dir     string
	servers *devserver.Stack
	qdrant  *qdrant.Client
	// builtBinary is the path of the indexrelay built from the working tree.
	builtBinary string
	// extraBinaries are the contenders of --binary.
	extraBinaries []contender
}

type scenario struct {
	name string
	run  func(context.Context) error
}

func (b *benchmark) listScenarios() []scenario {
	return []scenario{
		{"384", b.runSmallVectors}, {"1536", b.runLargeVectors}, {"skewed", b.runSkewed}, {"indexing", b.runIndexing},
		{"latency", b.runLatency}, {"outage", b.runOutage}, {"delay", b.runDelay}, {"rabbitmq", b.runRabbitMQ}, {"scale", b.runScale},
	}
}

// Run writes the results to out as Markdown, and progress messages to progress.
func Run(ctx context.Context, options Options, out, progress io.Writer) (err error) {
	b := &benchmark{Options: options, Progress: devserver.NewProgress(progress), report: &report{out: out}}
	selected := slices.DeleteFunc(b.listScenarios(), func(s scenario) bool { return len(b.Only) > 0 && !slices.Contains(b.Only, s.name) })
	switch {
	case runtime.GOOS != "linux":
		return errors.New("the benchmark runs on Linux only")
	case len(selected) < len(b.Only):
		return errors.New("--only names a scenario that does not exist; see --help")
	case b.Runs < 1 || b.Size <= 0:
		return fmt.Errorf("--runs=%d or --size=%g is out of range: expected positive values", b.Runs, b.Size)
	}
	if b.extraBinaries, err = parseBinaries(b.Binary); err != nil {
		return err
	}
	stackDir, err := devserver.FindSharedDir()
	if err != nil {
		return err
	}
	b.dir = filepath.Join(stackDir, "bench")
	if !b.Keep {
		defer func() { err = errors.Join(err, devserver.Open(b.dir).Down(context.WithoutCancel(ctx))) }()
	}
	if err := b.setUp(ctx, progress); err != nil {
		return err
	}
	defer b.qdrant.Close()
	for _, s := range selected {
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	b.report.printTargets()
	if b.Chart == "" {
		return nil
	}
	return os.WriteFile(b.Chart, renderChart(b.report.bars), 0o644)
}

func (b *benchmark) setUp(ctx context.Context, progress io.Writer) (err error) {
	isWarm := devserver.Open(b.dir).IsRunning(devserver.OpenSearch)
	noVectorIndex := map[string]string{"QDRANT__STORAGE__OPTIMIZERS__INDEXING_THRESHOLD_KB": "0"}
	kinds := []devserver.Kind{devserver.Postgres, devserver.OpenSearch, devserver.Qdrant.With(noVectorIndex)}
	if b.servers, err = devserver.Up(ctx, devserver.Config{Dir: b.dir, Servers: kinds, Detach: b.Keep, Progress: progress}); err != nil {
		return err
	}
	if b.Bento != "" && b.servers.RESTURL(devserver.Qdrant) == "" {
		return errors.New("--bento needs Qdrant's REST API: put qdrant on PATH")
	}
	if b.builtBinary, err = devserver.BuildIndexrelay(); err != nil {
		return err
	}
	if b.qdrant, err = devserver.DialQdrant(b.servers.URL(devserver.Qdrant)); err != nil {
		return err
	}
	b.report.printf("%d cores of %s, shared by everything. Medians of %d interleaved runs, seed %d.\n",
		runtime.NumCPU(), readProcField("/proc/cpuinfo", "model name"), b.Runs, b.Seed)
	for _, kind := range kinds {
		b.report.printf("- %s\n", b.servers.Describe(kind))
	}
	b.report.printf("- fake Pub/Sub: a server that replays events over its gRPC protocol\n")
	if isWarm {
		return nil
	}
	// OpenSearch runs at a third of its usual rate until the JIT compiler has warmed up.
	work := b.newScaledWorkload(16, 50_000, 1)
	for _, c := range slices.Repeat(append([]contender{relay, ceiling}, b.listPeers()...), 2) {
		if _, err := b.measureVariant(ctx, variant{label: "warm-up with " + c.name, contender: c}, work); err != nil {
			return err
		}
	}
	return nil
}

func (b *benchmark) scaleCount(count int) int { return max(int(float64(count)*b.Size), 100) }

func (b *benchmark) newScaledWorkload(dimensions, products, eventsPerProduct int) *workload {
	return newWorkload(b.Seed, dimensions, b.scaleCount(products), b.scaleCount(products)*eventsPerProduct)
}
