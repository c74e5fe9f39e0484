// Package target gives commands access to the sinks' indexes and collections. It is shared by verify, rebuild and
// import --from-sinks.
package target

import (
	"log/slog"

	"indexrelay/internal/postgres"
	"indexrelay/workers"
)

// Service holds the dependencies of a command that reads or changes targets.
type Service struct {
	DB  *postgres.DB
	Log *slog.Logger
	// Worker configures the dispatcher that WithDispatcher runs.
	Worker workers.Config
	// StartProgress starts reporting the progress of one step.
	StartProgress func(label string) Progress
	// OpenSink returns a sink of the given kind, on the configured server.
	OpenSink func(kind string) (workers.Sink, error)
}

// Progress receives the progress of one step of a job. It must be safe for concurrent use.
type Progress interface {
	// Set reports the amount done. A total of 0 means unknown.
	Set(done, total int64)
	// Clear ends the step.
	Clear()
}
