// Command indexrelay keeps OpenSearch and Qdrant in step with a stream of product events.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata"

	"github.com/alecthomas/kong"

	"indexrelay/internal/telemetry"
	"indexrelay/migrations"
)

type cli struct {
	Log telemetry.LogConfig `embed:""`

	Migrate migrateCommand `cmd:"" help:"Create or update schema relay."`
	Ingest  ingestCommand  `cmd:"" help:"Store messages in Postgres, then ack them."`
	Worker  workerCommands `cmd:"" help:"Deliver one sink's outbox rows."`
	Run     runCommand     `cmd:"" help:"Run the ingester and a worker for each configured sink in one process."`

	Status  statusCommand  `cmd:"" help:"Show each sink's backlog, lag and rate, and why it is stalled."`
	Trace   traceCommand   `cmd:"" help:"Show the events and delivery state of a product or a message."`
	Retry   retryCommand   `cmd:"" help:"Retry dead rows or rejected messages."`
	Pause   pauseCommand   `cmd:"" help:"Stop delivering to sinks."`
	Resume  resumeCommand  `cmd:"" help:"Resume delivery, after a pause or after the replay into a restored database."`
	Forget  forgetCommand  `cmd:"" help:"Clear a product's version history, so that its next event wins."`
	Console consoleCommand `cmd:"" help:"Serve web pages that show and control the pipeline."`
	Import  importCommand  `cmd:"" help:"Load an export of products."`

	Verify  verifyCommand  `cmd:"" help:"Compare the sinks' contents with Postgres, and repair them."`
	Rebuild rebuildCommand `cmd:"" help:"Fill a new index or collection while the old one serves, then switch."`
	Sink    sinkCommand    `cmd:"" help:"Switch, remove or take over a sink."`

	RabbitMQ rabbitMQCommand `cmd:"" name:"rabbitmq" help:"Migrate a classic queue, or replay the dead-letter queue."`

	Healthcheck healthcheckCommand `cmd:"" help:"Probe the health of the process on HTTP_ADDR."`
	Version     versionCommand     `cmd:"" help:"Print the version."`
}

func main() {
	os.Exit(runCommandLine())
}

// newParser returns a parser that fills commands. cancelCommand is passed to database.AfterApply.
func newParser(commands *cli, cancelCommand context.CancelCauseFunc) *kong.Kong {
	commands.Worker = newWorkerCommands()
	return kong.Must(commands, kong.Name("indexrelay"), kong.Bind(cancelCommand),
		kong.Description("Keeps OpenSearch and Qdrant in step with a stream of product events, through a Postgres outbox. "+
			"A flag that names a variable can also be set in the environment, and ./.env is read if it exists."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
}

// runCommandLine runs the command in os.Args and returns its exit code.
func runCommandLine() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal terminates the process immediately
	ctx, cancelCommand := context.WithCancelCause(ctx)
	defer cancelCommand(nil)

	var commands cli
	command, err := parseArguments(newParser(&commands, cancelCommand), os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "indexrelay:", err)
		return exitUsage
	}
	log := commands.Log.NewLogger()
	slog.SetDefault(log)
	command.BindTo(ctx, (*context.Context)(nil))

	err = command.Run(log)
	if versionErr, ok := errors.AsType[*migrations.VersionError](context.Cause(ctx)); ok {
		err = versionErr
	}
	if err != nil {
		log.Error(err.Error())
	}
	return getExitCode(err)
}
