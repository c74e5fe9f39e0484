package opensearch

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"maps"
	"net/http"
	"slices"
	"strings"

	"indexrelay/outbox/registry"
)

// ResolveAlias implements workers.Rebuilder.
func (s *Sink) ResolveAlias(ctx context.Context) (string, error) {
	name, _, err := s.resolveIndex(ctx)
	return name, err
}

// Definition implements workers.Rebuilder.
func (s *Sink) Definition() string { return cmp.Or(s.fingerprint, "the mapping in use") }

// excludedSettings are prefixes of the settings that describe one index's history or state. A rebuild does not copy them.
var excludedSettings = []string{
	"index.uuid", "index.creation_date", "index.provided_name", "index.version.", "index.history.", "index.blocks.",
	"index.resize.", "index.shrink.", "index.routing.allocation.initial_recovery.", "index.verified_before_close",
	"index.remote_store.", "index.replication.type",
}

// CreateTarget implements workers.Rebuilder. With no mapping file, the old index's mapping and settings
// are copied, so that a change of the field list keeps its analyzers.
func (s *Sink) CreateTarget(ctx context.Context, concrete string, old registry.SinkSpec) (err error) {
	definition := s.definition
	if s.config.MappingFile == "" {
		if definition, err = s.readDefinition(ctx, old.Concrete); err != nil {
			return err
		}
	}
	definition.Aliases = nil // SetAlias moves them
	_, err = s.callAPI[struct{}](ctx, http.MethodPut, "/"+concrete, encodeJSON(definition))
	return s.wrapMappingFileError(err)
}

func (s *Sink) readDefinition(ctx context.Context, concrete string) (indexDefinition, error) {
	indices, err := s.callAPI[map[string]indexDefinition](ctx, http.MethodGet, "/"+concrete+"?flat_settings=true", nil)
	if err != nil {
		return indexDefinition{}, err
	}
	old := indices[concrete]
	maps.DeleteFunc(old.Settings, func(name string, _ jsontext.Value) bool {
		return slices.ContainsFunc(excludedSettings, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
	parts, err := parseMappingParts(old.Mappings)
	if err != nil || old.Mappings == nil {
		return old, err
	}
	old.setMeta(parts.Meta)
	return old, s.upgradeMapping(ctx, concrete, old.Mappings, parts.Templates)
}

// DropTarget implements workers.Rebuilder.
func (s *Sink) DropTarget(ctx context.Context, concrete string) error {
	_, err := s.callAPI[struct{}](ctx, http.MethodDelete, "/"+concrete+"?ignore_unavailable=true", nil)
	return err
}
