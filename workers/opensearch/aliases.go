package opensearch

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
)

// declaredAliasesKey is the _meta key that holds the mapping file's aliases, so that a switch needs no file.
const declaredAliasesKey = "relay_aliases"

// aliasAction is an alias's properties and, in an _aliases request, its index and name.
type aliasAction struct {
	Index         string         `json:"index,omitzero"`
	Alias         string         `json:"alias,omitzero"`
	Filter        jsontext.Value `json:"filter,omitzero"`
	Routing       jsontext.Value `json:"routing,omitzero"`
	IndexRouting  jsontext.Value `json:"index_routing,omitzero"`
	SearchRouting jsontext.Value `json:"search_routing,omitzero"`
	IsWriteIndex  *bool          `json:"is_write_index,omitzero"`
	IsHidden      *bool          `json:"is_hidden,omitzero"`
}

// readAliases returns the aliases that an index has, and those that its mapping file declared.
func (s *Sink) readAliases(ctx context.Context, concrete string) (current, declared map[string]aliasAction, err error) {
	if concrete == "" {
		return nil, nil, nil
	}
	type index struct {
		Aliases  map[string]aliasAction `json:"aliases"`
		Mappings struct {
			Meta jsonObject `json:"_meta"`
		} `json:"mappings"`
	}
	indices, err := s.callAPI[map[string]index](ctx, http.MethodGet, "/"+concrete, nil)
	if text := indices[concrete].Mappings.Meta[declaredAliasesKey]; err == nil && text != nil {
		if err = json.Unmarshal(text, &declared, lenientOptions); err != nil {
			err = fmt.Errorf("_meta.%s of index %q: %w", declaredAliasesKey, concrete, err)
		}
	}
	return indices[concrete].Aliases, declared, err
}

// SetAlias implements workers.Rebuilder. The mapping file's aliases move in the same step. Each alias
// keeps its filter and routing, unless the new index was built from a file that declares others.
func (s *Sink) SetAlias(ctx context.Context, concrete string) error {
	old, err := s.ResolveAlias(ctx)
	if err != nil || old == concrete {
		return err
	}
	current, oldDeclared, err := s.readAliases(ctx, old)
	if err != nil {
		return err
	}
	_, newDeclared, err := s.readAliases(ctx, concrete)
	if err != nil {
		return err
	}
	moved := map[string]aliasAction{s.spec.Target: {}}
	maps.Copy(moved, oldDeclared)
	maps.Copy(moved, newDeclared)
	var actions []map[string]aliasAction
	for name, declaration := range moved {
		add, exists := current[name]
		if exists {
			actions = append(actions, map[string]aliasAction{"remove": {Index: old, Alias: name}})
		}
		if previous, known := oldDeclared[name]; !bytes.Equal(encodeJSON(previous), encodeJSON(declaration)) || !known && !exists {
			add = declaration
		} else if !exists && name != s.spec.Target {
			continue // an operator removed it
		}
		add.Index, add.Alias = concrete, name
		actions = append(actions, map[string]aliasAction{"add": add})
	}
	// An index that receives no searches is not refreshed automatically.
	if _, err := s.callAPI[struct{}](ctx, http.MethodPost, "/"+concrete+"/_refresh", nil); err != nil {
		return err
	}
	_, err = s.callAPI[struct{}](ctx, http.MethodPost, "/_aliases", encodeJSON(map[string][]map[string]aliasAction{"actions": actions}))
	return err
}

// FormatAliasRequest implements workers.Rebuilder.
func (s *Sink) FormatAliasRequest(alias string) string {
	return fmt.Sprintf("PUT /%s/_alias/%s", s.spec.Target, alias)
}
