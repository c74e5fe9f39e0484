package main

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"indexrelay/internal/apperror"
	"indexrelay/migrations"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
)

func TestGetExitCode(t *testing.T) {
	configErr, preconditionErr := apperror.NewConfigError("invalid"), apperror.NewPreconditionError("paused")
	for _, test := range []struct {
		name     string
		err      error
		expected int
	}{
		{"Nil", nil, 0},
		{"Unclassified", errors.New("connection refused"), 1},
		{"Cancelled", context.Canceled, 1},
		{"NewerSchema", &migrations.VersionError{Found: 2, Known: 1}, 1},
		{"ConcurrentSinkChange", registry.ErrSinkChanged, 1},
		{"Config", configErr, 2},
		{"WrappedConfig", fmt.Errorf("verify qdrant: %w", configErr), 2},
		{"ConfigJoinedWithUnclassified", errors.Join(errors.New("timeout"), configErr), 2},
		{"UnknownSink", fmt.Errorf("%w: %q", registry.ErrNoSink, "search"), 2},
		{"Precondition", preconditionErr, 3},
		{"WrappedPrecondition", fmt.Errorf("repair qdrant: %w", preconditionErr), 3},
		{"PreconditionJoinedWithConfig", errors.Join(configErr, preconditionErr), 3},
		{"UnknownProduct", fmt.Errorf("forget: %w", outbox.ErrNoProduct), 3},
	} {
		t.Run(test.name, func(t *testing.T) { Equal(t, "exit code", getExitCode(test.err), test.expected) })
	}
}
