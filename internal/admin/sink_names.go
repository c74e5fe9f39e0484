package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// resolveSinkNames returns the named sinks and their standbys, or all sinks if names is empty.
func resolveSinkNames(ctx context.Context, db *postgres.DB, names ...string) ([]string, error) {
	registered, err := registry.ListSinkNames(ctx, db)
	if err != nil {
		return nil, err
	}
	if len(registered) == 0 {
		return nil, fmt.Errorf("%w: none is registered until a worker has started", registry.ErrNoSink)
	}
	for _, name := range names {
		if !slices.Contains(registered, name) {
			return nil, fmt.Errorf("%w: %q; the sinks are %s", registry.ErrNoSink, name, strings.Join(registered, ", "))
		}
	}
	return slices.DeleteFunc(registered, func(sink string) bool {
		return len(names) > 0 && !slices.Contains(names, sink) && !slices.Contains(names, registry.LiveName(sink))
	}), nil
}
