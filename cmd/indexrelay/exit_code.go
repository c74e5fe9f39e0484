package main

import (
	"errors"

	"indexrelay/internal/apperror"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
)

const (
	exitSuccess      = 0
	exitFailure      = 1
	exitUsage        = 2
	exitPrecondition = 3
)

// getExitCode is the only mapping from a command's error to its exit code.
func getExitCode(err error) int {
	switch {
	case err == nil:
		return exitSuccess
	case errors.As(err, new(*apperror.PreconditionError)), errors.Is(err, outbox.ErrNoProduct):
		return exitPrecondition
	case errors.As(err, new(*apperror.ConfigError)), errors.Is(err, registry.ErrNoSink):
		return exitUsage
	}
	return exitFailure
}
