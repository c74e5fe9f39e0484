package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"indexrelay/tools/devserver"
)

type withCommand struct {
	FakeReport string   `placeholder:"FILE" help:"File to write a warning to for each server that is a fake; empty if all are real."`
	Command    []string `arg:"" passthrough:"" help:"The command and its arguments."`
}

func (c withCommand) Run(ctx context.Context) error {
	dir, err := devserver.FindSharedDir()
	if err != nil {
		return err
	}
	return c.runWithServers(ctx, dir, devserver.All())
}

func (c withCommand) runWithServers(ctx context.Context, dir string, kinds []devserver.Kind) (err error) {
	stack := devserver.Open(dir)
	wasUp := slices.ContainsFunc(kinds, stack.IsRunning)
	if !wasUp {
		defer func() { err = errors.Join(err, stack.Down(context.WithoutCancel(ctx))) }()
	}
	if _, err := devserver.Up(ctx, devserver.Config{Dir: dir, Servers: kinds, Detach: wasUp, Progress: os.Stderr}); err != nil {
		return err
	}
	if c.FakeReport != "" {
		// Written now, because Down deletes the records that identify a fake.
		if err := os.WriteFile(c.FakeReport, []byte(formatFakeReport(stack, wasUp)), 0o644); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(ctx, c.Command[0], c.Command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd.Run()
}

// formatFakeReport names the fake servers of stack and how to replace them, or returns "" if there are none.
func formatFakeReport(stack *devserver.Stack, wasUp bool) string {
	var report strings.Builder
	if stack.IsFake(devserver.Qdrant) {
		fmt.Fprintln(&report, "WARNING: Qdrant was a fake (tests/fakeqdrant), so the tests did not use a real Qdrant.")
		fmt.Fprintln(&report, "  For a real one, put the qdrant binary on PATH or start Docker.")
	}
	if stack.IsFake(devserver.PubSub) {
		fmt.Fprintln(&report, "WARNING: Pub/Sub was a fake (pstest), so the tests did not use Google's emulator.")
		fmt.Fprintln(&report, "  For the emulator, put gcloud and java on PATH and run `gcloud components install pubsub-emulator`.")
	}
	switch {
	case report.Len() == 0:
	case wasUp:
		fmt.Fprintln(&report, "The servers were already up, and still are: run `make down` to discard a fake.")
	default:
		fmt.Fprintln(&report, "The servers were started for this run only.")
	}
	return report.String()
}
