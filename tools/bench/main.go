package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Run     runCommand     `cmd:"" default:"withargs" help:"Run the benchmark."`
	Ceiling ceilingCommand `cmd:"" hidden:""`
}

type runCommand struct {
	Options Options `embed:""`
}

func (c runCommand) Run(ctx context.Context) error {
	return Run(ctx, c.Options, os.Stdout, os.Stderr)
}

type ceilingCommand struct{}

func (ceilingCommand) Run(ctx context.Context) error { return RunCeiling(ctx) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cli := kong.Parse(&commands{}, kong.Name("bench"), kong.BindTo(ctx, (*context.Context)(nil)))
	cli.FatalIfErrorf(cli.Run())
}
