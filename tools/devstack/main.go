// Command devstack runs the local servers for development. The Makefile is its usual caller.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Up    upCommand    `cmd:"" help:"Start the shared servers and write .stack/env."`
	Down  downCommand  `cmd:"" help:"Stop the shared servers and delete their data."`
	With  withCommand  `cmd:"" help:"Run a command with the shared servers up, and stop them if they were not."`
	Demo  demoCommand  `cmd:"" help:"Demonstrate the pipeline on private servers."`
	Serve serveCommand `cmd:"" help:"Serve a fake of a server that is not installed."`

	InstallRabbitMQ3 installRabbitMQ3Command `cmd:"" name:"install-rabbitmq3" help:"Unpack Debian's RabbitMQ 3, for the tests that migrate a mirrored queue."`
}

func main() {
	// Later signals are caught too: make forwards a signal that this process has already
	// received, and the duplicate must not interrupt the cleanup.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cli := kong.Parse(&commands{},
		kong.Name("devstack"),
		kong.Description("Local servers for indexrelay's tests and demo."),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	cli.FatalIfErrorf(cli.Run())
}
