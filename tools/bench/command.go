package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// runCommand runs indexrelay until it exits, and returns the elapsed time and its peak memory in MB.
func (t *trial) runCommand(ctx context.Context, stdin io.Reader, args ...string) (elapsed time.Duration, peak float64, err error) {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, t.binary, args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = t.tempDir, stdin, &output, &output
	for name, value := range t.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			if err != nil {
				err = fmt.Errorf("indexrelay %s: %w: %s", args[0], err, output.Bytes())
			}
			return time.Since(started), peak, err
		case <-time.After(pollInterval):
			// The rusage of an exited child would include this process's memory.
			if now, err := readPeakMemory(cmd.Process.Pid); err == nil {
				peak = now
			}
		}
	}
}
