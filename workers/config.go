package workers

import (
	"fmt"
	"time"

	"indexrelay/outbox"
)

// Config holds the worker settings that are common to all kinds of sink.
type Config struct {
	Lease         time.Duration `name:"lease" env:"LEASE" default:"30s" help:"Duration of a claim's lease. A write times out after two thirds of it."`
	MaxAttempts   int32         `name:"max-attempts" env:"MAX_ATTEMPTS" default:"10" help:"Number of failures of the class unclear, while other writes succeed, after which a row is dead."`
	BatchSize     int           `name:"batch-size" env:"BATCH_SIZE" default:"2000" help:"Maximum number of rows in one claim."`
	Concurrency   int           `name:"concurrency" env:"CONCURRENCY" default:"4" help:"Maximum number of claims that a worker has in flight."`
	TargetSharing `embed:""`

	// Observe, if set, is called concurrently after each write. It must not block, and must not
	// retain the report's slices.
	Observe func(WriteReport) `kong:"-"`
}

// TargetSharing is the setting for a target that several databases write to.
type TargetSharing struct {
	SharedTarget bool `name:"shared-target" env:"SHARED_TARGET" help:"Let several databases with disjoint product ids write to one index or collection. Set it on all of them."`
}

// WriteReport describes one write to a sink.
type WriteReport struct {
	Sink     string
	Started  time.Time
	Duration time.Duration
	// Rows, Items and Failures are parallel slices.
	Rows  []outbox.Row
	Items []outbox.Item
	// Failures has nil for each item that was written.
	Failures []*Failure
}

// Validate returns an error that names the first setting that is out of range.
func (c Config) Validate() error {
	switch {
	case c.Lease < 100*time.Millisecond || c.Lease > time.Hour:
		return fmt.Errorf("LEASE=%s is out of range: expected 100ms to 1h", c.Lease)
	case c.MaxAttempts < 1:
		return fmt.Errorf("MAX_ATTEMPTS=%d is out of range: expected at least 1", c.MaxAttempts)
	case c.BatchSize < 1 || c.BatchSize > 100_000:
		return fmt.Errorf("BATCH_SIZE=%d is out of range: expected 1 to 100000", c.BatchSize)
	case c.Concurrency < 1 || c.Concurrency > 256:
		return fmt.Errorf("CONCURRENCY=%d is out of range: expected 1 to 256", c.Concurrency)
	}
	return nil
}
