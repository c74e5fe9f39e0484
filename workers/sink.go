// Package workers delivers outbox rows to sinks. A [Supervisor] registers a sink and runs a
// [Dispatcher] for each of its targets; a Dispatcher claims rows, writes them and settles them.
//
// Each kind of sink is a sub-package that implements [SinkConfig] and [Sink], and optionally the
// interfaces in [Capabilities]. A target is the index or collection that a sink writes to. A fence is
// the database time of a claim in Unix microseconds, and orders the writes of one product.
package workers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
)

// SinkConfig holds the settings of one kind of sink, as a struct with kong tags.
type SinkConfig interface {
	// Kind returns the name of the worker subcommand, which is also the default name of the sink.
	Kind() string
	// IsConfigured reports whether any setting names or authenticates to a server.
	IsConfigured() bool
	// OpenSink validates the settings and returns the sink with that name. It must not contact a
	// server: a sink is registered, and accumulates rows, while its server is unavailable.
	OpenSink(name string, db *postgres.DB) (Sink, error)
}

// Sink writes to one target. Its methods must be safe for concurrent use, and must return when their
// context ends. Errors are logged, so they must not contain product data or secrets. A worker exits
// on an *apperror.ConfigError from ReadTargetID, CreateInitialTarget or CheckAdoption, and retries
// after any other error.
type Sink interface {
	// Spec returns the sink's name, target and projection. The result must be constant.
	Spec() registry.SinkSpec

	// ReadTargetID returns an id that changes whenever the target is recreated, or "" and nil if the
	// target does not exist. A new id starts a backfill of every product. It must not write. It is
	// called before the first write and then every second, so it may cache target properties.
	ReadTargetID(ctx context.Context) (id string, err error)

	// CreateInitialTarget creates the target. Concurrent calls from several processes must result in
	// one target. It returns ErrDimensionUnknown while the stored events do not determine the schema.
	CreateInitialTarget(ctx context.Context) error

	// CheckAdoption returns an *apperror.ConfigError if writes would destroy or duplicate data that
	// another program stored in the target. It is called before the sink is bound to a new target id.
	CheckAdoption(ctx context.Context) error

	// WriteItems replaces each item in the target, or deletes it if Item.Deleted is set. items is not
	// empty, has at most one item per product, and has none with Item.Missing set.
	//
	// It returns either itemFailures, parallel to items with nil for each success, or a non-nil
	// requestFailure that applies to all items. An implementation must:
	//   - store fence with each item, and leave unchanged an item that has a higher fence. The server
	//     must check this atomically with the write, or a delayed request could overwrite newer state;
	//   - report success only once the write is durable;
	//   - be idempotent, and treat the deletion of an absent item as a success;
	//   - never create a missing target, which would then be incomplete without a backfill;
	//   - not retain items or their byte slices, which are reused after it returns.
	//
	// The deadline of ctx is within the claim's lease.
	WriteItems(ctx context.Context, fence int64, items []outbox.Item) (itemFailures []*Failure, requestFailure *Failure)

	// NeedsEmbedding reports whether WriteItems uses Item.Embedding. If not, it is not read from Postgres.
	NeedsEmbedding() bool

	// Capabilities returns the optional interfaces that the sink implements. It must not block.
	Capabilities() Capabilities

	// Close releases the connections, including those of the sinks that OpenTarget returned.
	Close() error
}

const inexactValuePrefix = "stored inexactly: "

// DescribeInexactValue returns the Comparison.Difference for an item that was written from the compared
// event, but that WriteItems now rejects with failure because the target alters one of its values.
func DescribeInexactValue(failure *Failure) string { return inexactValuePrefix + failure.Cause }

// MatchesEvent reports whether the stored item is the result of writing the compared event, even if a
// value was stored inexactly. It is meaningful only for an event that is not a delete.
func (c Comparison) MatchesEvent() bool {
	return c.Present && (c.Difference == "" || strings.HasPrefix(c.Difference, inexactValuePrefix))
}

// ErrDimensionUnknown is returned by CreateInitialTarget while no stored event determines the vector
// dimension. It is reported as the sink's error only if rows are pending.
var ErrDimensionUnknown = errors.New("the collection is created when the first vector arrives")

// DescribeMissingTarget returns the Failure.Cause for a target that existed and has been deleted.
func DescribeMissingTarget(target string) string {
	return fmt.Sprintf("target %q is missing; restart the worker to recreate and refill it", target)
}
