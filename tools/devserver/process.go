package devserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// ProcessConfig describes a child process.
type ProcessConfig struct {
	Binary string // see BuildIndexrelay
	Args   []string
	Env    map[string]string // the complete environment; nothing is inherited
	Dir    string
	Log    string // the file that its output is appended to
	Stdout string // if set, standard output goes to this file and not to Log
}

// Process is a running child process. On Linux it is killed when this process exits.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// StartProcess starts a child and does not wait for it.
func StartProcess(cfg ProcessConfig) (*Process, error) {
	cmd := exec.Command(cfg.Binary, cfg.Args...)
	cmd.Dir = cfg.Dir
	cmd.Env = formatKeyValues(cfg.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if cfg.Stdout != "" {
		stdout, err := openLog(cfg.Stdout)
		if err != nil {
			return nil, err
		}
		defer stdout.Close()
		cmd.Stdout = stdout
	}
	return spawnProcess(cmd, cfg.Log, false)
}

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
}

func spawnProcess(cmd *exec.Cmd, logPath string, detach bool) (*Process, error) {
	log, err := openLog(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	// In a separate session the child does not receive Ctrl-C, so this process controls the shutdown order.
	cmd.SysProcAttr.Setsid = true
	if !detach {
		setParentDeathSignal(cmd.SysProcAttr)
	}

	p := &Process{cmd: cmd, log: logPath, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the forking thread exits, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in ProcessState
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig. After the process has exited it returns os.ErrProcessDone.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the process exits and returns its exit code, or -1 if a
// signal terminated it. It may be called any number of times.
func (p *Process) Wait() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL, unless the process has exited, and waits.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // fails only if it has exited
	<-p.done
}

// Log returns what the process has written so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// captureOutput runs cmd and returns its standard output. An error includes both output streams.
func captureOutput(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, exit.Stderr)
	}
	return string(bytes.TrimSpace(out)), err
}

func runCommand(ctx context.Context, name string, args ...string) (string, error) {
	return captureOutput(exec.CommandContext(ctx, name, args...))
}
