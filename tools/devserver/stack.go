// Package devserver installs, starts, stops and crashes the local servers that the
// tests, the demo and the benchmark run against.
//
// A stack is a state directory. All of its state is on disk, so one process can
// start it and another stop it, and any number of stacks can run
// concurrently. Every server listens on loopback only.
package devserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/joho/godotenv"
)

// Config describes a stack to start.
type Config struct {
	// Dir is the state directory: a record and a log per server, and the env file.
	Dir string
	// Servers are the servers to run; nil means All.
	Servers []Kind
	// Detach lets the servers outlive this process. Without it they are killed
	// with it (on Linux, containers excepted), so a failed run leaks none.
	Detach bool
	// Progress receives progress messages and the list of servers; nil discards them.
	Progress io.Writer
}

// Stack is a set of servers. Its methods may be called concurrently for
// different servers.
type Stack struct {
	dir      string
	detach   bool
	progress *Progress
}

// Up starts the servers that are not running, waits until all are ready,
// and writes the env file. If it fails it stops the servers that it started.
func Up(ctx context.Context, cfg Config) (*Stack, error) {
	s := &Stack{dir: cfg.Dir, detach: cfg.Detach, progress: NewProgress(cfg.Progress)}
	unlock, err := lockFile(filepath.Join(s.dir, "lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()

	kinds := cfg.Servers
	if kinds == nil {
		kinds = All()
	}
	stopped := slices.DeleteFunc(slices.Clone(kinds), s.IsRunning)
	if err := runConcurrently(kinds, func(k Kind) error { return s.Start(ctx, k) }); err != nil {
		cleanup := context.WithoutCancel(ctx)
		return nil, errors.Join(err, runConcurrently(stopped, func(k Kind) error { return s.Stop(cleanup, k) }))
	}
	for _, k := range kinds {
		s.progress.Printf("%-10s  %-21s  %s", k.name, s.Addr(k), s.Describe(k))
	}
	return s, s.writeEnv()
}

// Open returns the stack in dir, running or not. It starts nothing, and servers
// started through it outlive this process.
func Open(dir string) *Stack {
	return &Stack{dir: dir, detach: true, progress: NewProgress(nil)}
}

// Down stops every server of the stack and deletes its data. The logs are kept.
func (s *Stack) Down(ctx context.Context) error {
	unlock, err := lockFile(filepath.Join(s.dir, "lock"))
	if err != nil {
		return err
	}
	defer unlock()

	servers, err := s.loadRecords()
	if err != nil {
		return err
	}
	return errors.Join(
		os.RemoveAll(envPath(s.dir)),
		runConcurrently(servers, func(srv *server) error { return srv.destroy(ctx) }),
	)
}

// ReadEnv returns the settings that point indexrelay at the stack in dir.
func ReadEnv(dir string) (map[string]string, error) {
	return godotenv.Read(envPath(dir))
}

func envPath(dir string) string { return filepath.Join(dir, "env") }

func (s *Stack) writeEnv() error {
	servers, err := s.loadRecords()
	if err != nil {
		return err
	}
	env := map[string]string{}
	for _, srv := range servers {
		env[srv.EnvName] = srv.URL
	}
	var text []byte
	for _, line := range formatKeyValues(env) {
		text = fmt.Appendln(text, line)
	}
	return writeAtomically(envPath(s.dir), text)
}

// formatKeyValues returns the entries as sorted KEY=value strings.
func formatKeyValues(m map[string]string) []string {
	out := make([]string, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		out = append(out, key+"="+m[key])
	}
	return out
}

// runConcurrently calls action for all items concurrently and joins the errors.
func runConcurrently[T any](items []T, action func(T) error) error {
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { errs[i] = action(item) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
