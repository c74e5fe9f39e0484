package workers

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"indexrelay/outbox"
	"indexrelay/outbox/registry"
)

// ReadTimeout bounds one request of a command, such as a page of a scan, to an unresponsive server.
const ReadTimeout = 2 * time.Minute

// Capabilities holds the optional interfaces of a sink. A nil field means that the sink does not implement
// it, and the commands that need it report that. The rules of Sink on concurrency, contexts and errors
// apply to all of them.
type Capabilities struct {
	Inspector        Inspector
	Rebuilder        Rebuilder
	Exporter         Exporter
	Metadata         MetadataStore
	Replacer         Replacer
	IdentityAssigner IdentityAssigner
}

// Inspector is a Sink whose target can be read. `verify` requires it, and so does the check that prevents
// a rewind after a database restore. Callers call ReadTargetID before the methods that read or remove
// items.
type Inspector interface {
	Sink
	// OpenTarget returns a sink for spec.Destination() on the same server, with spec's fields and options.
	// It contacts no server. The result shares the receiver's connections and must not be closed.
	OpenTarget(spec registry.SinkSpec) Inspector
	// CompareItems compares each stored item with what WriteItems would store, and returns a slice
	// parallel to items. It must observe every write that has returned. items may include deleted and
	// missing products, and several events of one product.
	CompareItems(ctx context.Context, items []outbox.Item) ([]Comparison, error)
	// ScanEntries calls visit sequentially for each page of the target's entries, and returns the first
	// error from visit. It may list an entry that has just been removed.
	ScanEntries(ctx context.Context, visit func([]Entry) error) error
	// RemoveEntries deletes the entries by Key, except those stored with a higher fence. An absent entry
	// is not an error.
	RemoveEntries(ctx context.Context, fence int64, entries []Entry) error
}

// Comparison describes the target's item for one product.
type Comparison struct {
	// Present says that the target has an item for the product.
	Present bool
	// Fence is the fence stored with the item, or 0 if it has none.
	Fence int64
	// Difference names a part that differs, such as "vector", and never contains its value. It is empty if
	// the item matches, is absent, or belongs to a deleted product.
	Difference string
}

// Entry identifies an item in a target, including one that another program wrote.
type Entry struct {
	// Key is the item's id in the target.
	Key string
	// ProductID is the product id inferred from the item.
	ProductID string
	// HasNonCanonicalID says that WriteItems stores that product under a different key.
	HasNonCanonicalID bool
	// Fence is as in Comparison.
	Fence int64
}

// Rebuilder is an Inspector whose target can be an alias of a concrete index or collection. `rebuild` and
// `sink switch` require it.
type Rebuilder interface {
	Inspector
	// ResolveAlias returns the concrete name that Spec().Target refers to: that name itself if it is not
	// an alias, and "" if it does not exist.
	ResolveAlias(ctx context.Context) (concrete string, err error)
	// CreateInitialTargetAs is CreateInitialTarget with an explicit concrete name for the alias to refer
	// to.
	CreateInitialTargetAs(ctx context.Context, concrete string) error
	// Definition returns a text that is equal for settings under which CreateTarget creates the same
	// target. It is stored in relay.sinks.definition, so it must be stable across releases.
	Definition() string
	// CreateTarget creates an empty concrete target with no alias. Properties that the settings do not
	// specify are copied from old.Concrete.
	CreateTarget(ctx context.Context, concrete string, old registry.SinkSpec) error
	// SetAlias atomically points the alias at concrete. When it returns, readers of the alias must see
	// every item that was written to concrete.
	SetAlias(ctx context.Context, concrete string) error
	// DropTarget deletes a concrete target. An absent target is not an error.
	DropTarget(ctx context.Context, concrete string) error
	// FormatAliasRequest returns the request with which an operator adds alias to the target, for use in
	// an error message.
	FormatAliasRequest(alias string) string
}

// FormatConcreteName returns the name of the nth target that indexrelay creates for alias.
func FormatConcreteName(alias string, n int) string { return fmt.Sprintf("%s_relay_%d", alias, n) }

// ParseConcreteNumber is the inverse of FormatConcreteName. It returns 1 for a name of any other form.
func ParseConcreteNumber(alias, concrete string) int {
	if n, err := strconv.Atoi(concrete[strings.LastIndex(concrete, "_")+1:]); err == nil && concrete == FormatConcreteName(alias, n) {
		return n
	}
	return 1
}

// Exporter is an Inspector that `import --from-sinks` can load from.
type Exporter interface {
	Inspector
	// ExportEntries returns a slice parallel to entries, with nil for each absent item. An entry with an
	// empty Key is looked up under the key that WriteItems uses for its ProductID.
	ExportEntries(ctx context.Context, entries []Entry) ([]*Content, error)
}

// Content is the part of an event that a target stores.
type Content struct {
	// Fields has the top-level fields as JSON.
	Fields map[string]jsontext.Value
	// Embedding is little-endian float32, or nil.
	Embedding []byte
}

// Replacer is implemented by a sink that may create a provisional target: one whose schema was inferred
// from too few events to be reliable.
type Replacer interface {
	// ReplaceProvisionalTarget points the alias at a new, empty target if the current one is provisional
	// and its schema no longer matches the stored events. A Dispatcher calls it about once a second while
	// the sink has dead rows, holding the sink's lock, and only if the sink is not paused or shared and
	// has no standby. The Dispatcher then adopts and backfills the new target.
	ReplaceProvisionalTarget(ctx context.Context) (replaced bool, err error)
}

// MetadataStore is implemented by a sink whose target has key-value metadata, where workers store a Mark.
// Without it, nothing prevents another installation from writing to the target, and only the stored items
// can reveal that a database is behind.
type MetadataStore interface {
	// ReadMetadata returns the target's current metadata. It is called every second.
	ReadMetadata(ctx context.Context) (Metadata, error)
	// UpdateMetadata sets the keys in changes, removes those whose value is empty, and preserves all other
	// keys. It returns ErrMetadataForbidden or ErrKeyScoped if the credentials lack the permission.
	UpdateMetadata(ctx context.Context, changes map[string]string) error
	// SampleFences returns the fences of a sample of items. Before adoption, they reveal an owner that
	// wrote no Mark.
	SampleFences(ctx context.Context) ([]int64, error)
}

// Metadata describes a target.
type Metadata struct {
	// Values has the metadata entries whose values are strings.
	Values map[string]string
	// Server is the server's host and port. It is set only if targets on two servers can have the same id.
	Server string
	// TransformsItems says that the server may change an item as it is written.
	TransformsItems bool
	// RequiresAlias says that a write to the concrete name would differ from one through the alias.
	RequiresAlias bool
}

// These errors of UpdateMetadata are not retryable.
var (
	// ErrMetadataForbidden means that the credentials lack the permission.
	ErrMetadataForbidden = errors.New("the credentials may not update the target's metadata")
	// ErrKeyScoped also means that they are restricted to a list of target names.
	ErrKeyScoped = fmt.Errorf("%w, and are restricted to a list of target names", ErrMetadataForbidden)
)

// IdentityAssigner is implemented by a sink whose server does not assign ids to targets.
type IdentityAssigner interface {
	// AssignIdentity stores a new id in the target, which ReadTargetID then returns. It is called before
	// an unowned target is adopted. It returns false and nil if the target already has an id or the
	// credentials lack the permission.
	AssignIdentity(ctx context.Context) (assigned bool, err error)
}
