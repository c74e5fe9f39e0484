package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/backoff"
	"indexrelay/tools/devserver"
)

const (
	trialTimeout = 20 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// trial holds the database, index, collection and processes of one run.
type trial struct {
	*benchmark
	name string
	work *workload
	// binary is the indexrelay that the trial runs.
	binary string
	// env is the environment of every process that the trial starts.
	env       map[string]string
	db        *pgx.Conn
	tempDir   string
	processes map[string]*devserver.Process
	cleanups  []func() error
}

// runTrial calls run with empty targets, identical for every contender, and deletes them afterwards.
func (b *benchmark) runTrial(ctx context.Context, work *workload, run func(context.Context, *trial) error) (err error) {
	t := &trial{benchmark: b, name: "b" + strings.ToLower(rand.Text()[:10]), work: work, binary: b.builtBinary, processes: map[string]*devserver.Process{}}
	t.env = map[string]string{
		"OPENSEARCH_URL": b.servers.URL(devserver.OpenSearch), "OPENSEARCH_INDEX_NAME": t.name,
		"QDRANT_URL": b.servers.URL(devserver.Qdrant), "QDRANT_REST_URL": b.servers.RESTURL(devserver.Qdrant), "QDRANT_COLLECTION_NAME": t.name,
	}
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			err = errors.Join(err, cleanup())
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	if t.tempDir, err = os.MkdirTemp("", "indexrelay-bench-"); err != nil {
		return err
	}
	t.addCleanup(func() error { return os.RemoveAll(t.tempDir) })
	if err := errors.Join(t.createDatabase(ctx), t.createTargets(ctx)); err != nil {
		return err
	}
	return run(ctx, t)
}

func (t *trial) addCleanup(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) createDatabase(ctx context.Context) error {
	admin, err := pgx.Connect(ctx, t.servers.URL(devserver.Postgres))
	if err != nil {
		return err
	}
	cleanupCtx := context.WithoutCancel(ctx)
	t.addCleanup(func() error {
		_, err := admin.Exec(cleanupCtx, "DROP DATABASE IF EXISTS "+t.name+" WITH (FORCE)")
		return errors.Join(err, admin.Close(cleanupCtx))
	})
	if _, err := admin.Exec(ctx, "CREATE DATABASE "+t.name); err != nil {
		return err
	}
	address, err := url.Parse(t.servers.URL(devserver.Postgres))
	if err != nil {
		return err
	}
	address.Path = t.name
	t.env["DATABASE_URL"] = address.String()
	if t.db, err = pgx.Connect(ctx, address.String()); err == nil {
		t.addCleanup(func() error { return t.db.Close(cleanupCtx) })
	}
	return err
}

func (t *trial) createTargets(ctx context.Context) error {
	t.addCleanup(func() error { return t.dropTargets(context.WithoutCancel(ctx)) })
	sinks, err := openSinks(t.env, t.work.dimensions)
	if err != nil {
		return err
	}
	defer sinks.close()
	for _, sink := range sinks.listSinks() {
		if err := sink.CreateInitialTarget(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) dropTargets(ctx context.Context) error {
	_, err := t.callOpenSearch(ctx, http.MethodDelete, t.name+"*", "")
	names, listErr := t.qdrant.ListCollections(ctx)
	for _, name := range names {
		if strings.HasPrefix(name, t.name) {
			err = errors.Join(err, t.qdrant.DeleteCollection(ctx, name))
		}
	}
	return errors.Join(err, listErr)
}

// enableVectorIndex enables indexing, which the benchmark's Qdrant disables by default.
func (t *trial) enableVectorIndex(ctx context.Context) error {
	const qdrantDefaultKB = 10_000
	return t.qdrant.UpdateCollection(ctx, &qdrant.UpdateCollection{
		CollectionName: t.name + "_relay_1", OptimizersConfig: &qdrant.OptimizersConfigDiff{IndexingThreshold: new(uint64(qdrantDefaultKB))},
	})
}

func (t *trial) callOpenSearch(ctx context.Context, method, path, body string) ([]byte, error) {
	status, reply, err := devserver.CallOpenSearch(ctx, t.servers.URL(devserver.OpenSearch), method, path, body)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s %s: status %d: %s", method, path, status, reply)
	}
	return reply, err
}

// startProcess starts a process that is killed when the trial ends.
func (t *trial) startProcess(name, binary string, extra map[string]string, args ...string) error {
	env := maps.Clone(t.env)
	maps.Copy(env, extra)
	process, err := devserver.StartProcess(devserver.ProcessConfig{Binary: binary, Args: args, Env: env, Dir: t.tempDir, Log: t.tempDir + "/" + name + ".log"})
	if err == nil {
		t.processes[name] = process
		t.addCleanup(func() error { process.Kill(); return nil })
	}
	return err
}

// waitUntil polls until done returns true, and fails if one of the trial's processes exits.
func (t *trial) waitUntil(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		for name, process := range t.processes {
			select {
			case <-process.Done():
				return fmt.Errorf("%s exited: %s", name, process.Log())
			default:
			}
		}
		if !backoff.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

func (t *trial) waitUntilClosed(ctx context.Context, signal <-chan struct{}) error {
	return t.waitUntil(ctx, func() (bool, error) {
		select {
		case <-signal:
			return true, nil
		default:
			return false, nil
		}
	})
}

func (t *trial) waitForSQLCondition(ctx context.Context, condition string, args ...any) error {
	return t.waitUntil(ctx, func() (isTrue bool, err error) {
		err = t.db.QueryRow(ctx, "SELECT "+condition, args...).Scan(&isTrue)
		return isTrue, err
	})
}
