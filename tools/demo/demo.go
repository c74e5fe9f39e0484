// Package demo is `make demo`. It runs the indexrelay binary as three processes on private
// servers, verifies each step, and fails if the pipeline does.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tools/devserver"
)

// targetName is the default name of both the index and the collection.
const targetName = "products"

type demo struct {
	*devserver.Progress
	file string // empty for the built-in catalogue

	servers   *devserver.Stack
	processes map[string]*devserver.Process
	db        *pgx.Conn
	qdrant    *qdrant.Client
	topic     *devserver.Topic

	publishedCount int
	sample         product // a product that reached both sinks
	latest         product // the last product published while Qdrant was down
}

// Run publishes the events in file, or the catalogue if file is empty, and
// prints each step to out. It removes its processes and data even if ctx is canceled.
func Run(ctx context.Context, file string, out io.Writer) (err error) {
	d := &demo{Progress: devserver.NewProgress(out), file: file, processes: map[string]*devserver.Process{}}
	dir, err := os.MkdirTemp("", "indexrelay-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.cleanUp(context.WithoutCancel(ctx), dir)) }()

	steps := []struct {
		title string
		run   func(context.Context) error
	}{
		{"Start the servers", func(ctx context.Context) error { return d.startServers(ctx, dir, out) }},
		{"Start the ingester and both workers", func(context.Context) error { return d.startRelay(dir) }},
		{"Publish to Pub/Sub", d.publishEvents},
		{"Search OpenSearch by text", d.searchByText},
		{"Search Qdrant by similarity", d.searchBySimilarity},
		{"Stop Qdrant: its lag grows, and OpenSearch continues", d.stopQdrant},
		{"Start Qdrant again: it catches up automatically", d.restartQdrant},
		{"Delete a document manually, and repair it with a status reset", d.repairDocument},
	}
	for i, step := range steps {
		d.Printf("\n== %d. %s", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) startServers(ctx context.Context, dir string, out io.Writer) (err error) {
	kinds := []devserver.Kind{devserver.Postgres, devserver.OpenSearch, devserver.Qdrant, devserver.PubSub}
	if d.servers, err = devserver.Up(ctx, devserver.Config{Dir: dir, Servers: kinds, Progress: out}); err != nil {
		return err
	}
	if d.db, err = pgx.Connect(ctx, d.servers.URL(devserver.Postgres)); err != nil {
		return err
	}
	if d.qdrant, err = devserver.DialQdrant(d.servers.URL(devserver.Qdrant)); err != nil {
		return err
	}
	d.topic, err = devserver.NewTopic(ctx, d.servers.Addr(devserver.PubSub), "product-events")
	return err
}

func (d *demo) startRelay(dir string) error {
	done := d.Step("building indexrelay")
	binary, err := devserver.BuildIndexrelay()
	done()
	if err != nil {
		return err
	}
	env, err := devserver.ReadEnv(dir)
	if err != nil {
		return err
	}
	maps.Copy(env, map[string]string{
		"GCP_PROJECT_ID":         d.topic.ProjectID,
		"PUBSUB_SUBSCRIPTION_ID": d.topic.SubscriptionID,
		"HTTP_ADDR":              "127.0.0.1:0",
	})
	for _, command := range []string{"ingest", "worker opensearch", "worker qdrant"} {
		process, err := devserver.StartProcess(devserver.ProcessConfig{
			Binary: binary, Args: strings.Fields(command), Env: env, Dir: dir, Log: filepath.Join(dir, command+".log"),
		})
		if err != nil {
			return err
		}
		d.processes[command] = process
		d.Printf("indexrelay %-17s  pid %d", command, process.PID())
	}
	return nil
}

func (d *demo) cleanUp(ctx context.Context, dir string) error {
	d.Print("\n== Clean up")
	defer d.Step("stopping the processes and the servers")()
	for _, process := range d.processes {
		process.Kill()
	}
	// Errors from closing the clients are ignored: their servers are stopped next.
	if d.db != nil {
		_ = d.db.Close(ctx)
	}
	if d.qdrant != nil {
		_ = d.qdrant.Close()
	}
	if err := devserver.Open(dir).Down(ctx); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// waitUntil polls until check returns true. It fails immediately if an indexrelay process exits.
func (d *demo) waitUntil(ctx context.Context, description string, check func() (bool, error)) error {
	defer d.Step("waiting for " + description)()
	// The timeout grows with the event count; even pstest delivers more than 20 events per second.
	timeout := 2*time.Minute + time.Duration(d.publishedCount)*time.Second/20
	for deadline := time.Now().Add(timeout); ; {
		ok, err := check()
		if ok && err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("waited %s for %s%s", timeout, description, d.formatLogTails()), err)
		}
		for command, process := range d.processes {
			select {
			case <-process.Done():
				return fmt.Errorf("indexrelay %s exited with code %d:\n%s", command, process.Wait(), process.Log())
			default:
			}
		}
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

func (d *demo) formatLogTails() string {
	var all strings.Builder
	for command, process := range d.processes {
		log := process.Log()
		fmt.Fprintf(&all, "\nend of the log of indexrelay %s:\n%s", command, log[max(0, len(log)-2000):])
	}
	return all.String()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
