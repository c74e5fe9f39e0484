package devserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

const (
	startTimeout = 5 * time.Minute
	stopTimeout  = time.Minute
	probeTimeout = 5 * time.Second
)

// Start starts the server unless it is running, and waits until it is ready. A server
// that was stopped or killed restarts with the same port and data.
func (s *Stack) Start(ctx context.Context, k Kind) error {
	srv, err := s.loadRecord(k)
	if errors.Is(err, fs.ErrNotExist) {
		srv, err = s.createServer(ctx, k)
	}
	if err == nil && !srv.isRunning() {
		defer s.progress.Step("starting " + k.name)()
		err = srv.start(ctx, s.detach)
	}
	if err == nil {
		err = waitUntilReady(ctx, k, srv)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", k, err)
	}
	return nil
}

// Stop shuts the server down gracefully and waits until it has exited.
func (s *Stack) Stop(ctx context.Context, k Kind) error {
	return s.applyIfCreated(k, func(srv *server) error { return srv.stop(ctx) })
}

// Kill sends SIGKILL to every process of the server.
func (s *Stack) Kill(ctx context.Context, k Kind) error {
	return s.applyIfCreated(k, func(srv *server) error { return srv.kill(ctx) })
}

// Restart calls Stop, then Start.
func (s *Stack) Restart(ctx context.Context, k Kind) error {
	if err := s.Stop(ctx, k); err != nil {
		return err
	}
	return s.Start(ctx, k)
}

// IsRunning reports whether the server's main process is alive.
func (s *Stack) IsRunning(k Kind) bool { return s.loadRecordOrZero(k).isRunning() }

// PIDs returns the IDs of the server's main process and its descendants, or nil if it is not running.
func (s *Stack) PIDs(k Kind) []int {
	var pids []int
	for _, p := range s.loadRecordOrZero(k).Process.listProcessTree() {
		pids = append(pids, p.PID)
	}
	return pids
}

// Addr returns the server's host and port, or "" if the stack has no such server.
func (s *Stack) Addr(k Kind) string { return s.loadRecordOrZero(k).Addr }

// URL returns the server's address in the form that indexrelay's setting takes.
func (s *Stack) URL(k Kind) string { return s.loadRecordOrZero(k).URL }

// RESTURL returns the address of a Qdrant process's REST API, or "" for any other server.
func (s *Stack) RESTURL(k Kind) string { return s.loadRecordOrZero(k).Launch.RESTURL }

// Describe returns the server's version and origin, or states that it is a fake.
func (s *Stack) Describe(k Kind) string { return s.loadRecordOrZero(k).Launch.Description }

// IsFake reports whether the server is one of the fakes in tools/devstack.
func (s *Stack) IsFake(k Kind) bool {
	command := s.loadRecordOrZero(k).Launch.Command
	return len(command) > 1 && command[1] == serveSubcommand
}

// Log returns the server's output, or "" for a container.
func (s *Stack) Log(k Kind) string {
	text, _ := os.ReadFile(s.loadRecordOrZero(k).logPath())
	return string(text)
}

func (s *Stack) loadRecordOrZero(k Kind) *server {
	srv, err := s.loadRecord(k)
	if err != nil {
		return &server{}
	}
	return srv
}

func (s *Stack) applyIfCreated(k Kind, action func(*server) error) error {
	srv, err := s.loadRecord(k)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = action(srv)
	}
	if err != nil {
		return fmt.Errorf("stop %s: %w", k, err)
	}
	return nil
}

func (s *Stack) createServer(ctx context.Context, k Kind) (*server, error) {
	port, err := FindFreePort()
	if err != nil {
		return nil, err
	}
	dataDir, err := newDataDir(k.name)
	if err != nil {
		return nil, err
	}
	inst := instance{dataDir: dataDir, port: port, settings: k.settings, progress: s.progress}
	spec, err := k.prepare(ctx, inst)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dataDir))
	}
	srv := &server{
		recordPath: s.recordPath(k.name), EnvName: k.envName,
		Addr: inst.addr(), URL: k.formatURL(inst.addr()), Data: dataDir, Launch: spec,
	}
	return srv, srv.save()
}

func waitUntilReady(ctx context.Context, k Kind, srv *server) error {
	var probeErr error
	err := pollUntil(ctx, startTimeout, func() bool {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		probeErr = k.checkReady(probe, srv.URL)
		return probeErr == nil || !srv.isRunning()
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("not ready after %s: %w; %s", startTimeout, probeErr, srv.readLogTail(ctx))
	case probeErr != nil:
		return fmt.Errorf("the server exited; %s", srv.readLogTail(ctx))
	}
	return nil
}

// pollUntil returns nil once done returns true, or an error after timeout or when ctx is canceled.
func pollUntil(ctx context.Context, timeout time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}
