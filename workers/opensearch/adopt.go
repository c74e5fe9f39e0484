package opensearch

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"indexrelay/document"
	"indexrelay/internal/apperror"
	"indexrelay/workers"
)

const sampleSize = 200

type sampledDocument struct {
	ID      string                    `json:"_id"`
	Routing string                    `json:"_routing"`
	Version int64                     `json:"_version"`
	Source  map[string]jsontext.Value `json:"_source"`
	Matched []string                  `json:"matched_queries"`
}

// CheckAdoption implements workers.Sink. A write replaces the whole document under the product's
// canonical id, so it looks for other fields and for non-canonical ids.
func (s *Sink) CheckAdoption(ctx context.Context) error {
	if s.config.AcceptLoss {
		return nil
	}
	sample, err := s.sampleDocuments(ctx)
	if err != nil {
		return err
	}
	erasedPaths := map[string]bool{}
	for _, doc := range sample {
		if problem := doc.findReplacementProblem(); problem != "" {
			return apperror.NewConfigError("index %q %s, so indexrelay's writes would not replace its documents. Use a new OPENSEARCH_INDEX_NAME, or set OPENSEARCH_ACCEPT_LOSS=true",
				s.spec.Target, problem)
		}
		for _, field := range doc.Matched {
			erasedPaths[field] = true
		}
		for field, value := range doc.Source {
			for _, path := range document.FindUnlistedPaths(s.spec.Fields, field, value) {
				erasedPaths[path] = true
			}
		}
	}
	if len(erasedPaths) > 0 {
		return apperror.NewConfigError("index %q has fields that indexrelay's writes would erase: %q. Add them to OPENSEARCH_FIELDS if the events carry them, or set OPENSEARCH_ACCEPT_LOSS=true",
			s.spec.Target, slices.Sorted(maps.Keys(erasedPaths)))
	}
	return nil
}

// findReplacementProblem returns why a write of the same product would not replace d, or "".
func (d sampledDocument) findReplacementProblem() string {
	if canonical, _ := document.CanonicalizeID(d.ID); canonical != d.ID {
		return "has UUIDs that are not in lower case with hyphens"
	}
	if productID, _ := document.CanonicalizeID(strings.Trim(string(d.Source["product_id"]), `"`)); productID != "" && productID != "null" && productID != d.ID && !strings.Contains(productID, `\`) {
		return "has documents whose _id is not their product_id"
	}
	if d.Routing != "" && d.Routing != d.ID {
		return "uses custom routing"
	}
	if d.Version > time.Now().Add(time.Hour).UnixMicro() {
		return "has external versions above indexrelay's, which are microseconds"
	}
	return ""
}

// sampleDocuments returns random documents, first those that have a mapped field outside the
// field list. That order finds a rare field, and one that is excluded from _source.
func (s *Sink) sampleDocuments(ctx context.Context) ([]sampledDocument, error) {
	type mapping struct {
		Mappings fieldMapping `json:"mappings"`
	}
	indices, err := s.callAPI[map[string]mapping](ctx, http.MethodGet, "/"+s.spec.Target+"/_mapping", nil)
	if err != nil {
		return nil, err
	}
	if len(indices) > 1 {
		return nil, apperror.NewConfigError("alias %q spans %d indices, and writes would replace documents in only one. Use an alias of one index as OPENSEARCH_INDEX_NAME, or set OPENSEARCH_ACCEPT_LOSS=true",
			s.spec.Target, len(indices))
	}
	clauses := []string{`{"function_score":{"random_score":{}}}`}
	for _, index := range indices {
		derived := slices.Clone(s.spec.Fields)
		for _, property := range index.Mappings.Properties {
			derived = append(derived, property.CopyTo...)
		}
		for _, field := range listUnlistedFields(derived, "", &index.Mappings) {
			if len(clauses) < 100 {
				clauses = append(clauses, fmt.Sprintf(`{"exists":{"field":%[1]s,"_name":%[1]s}}`, encodeJSON(field)))
			}
		}
	}
	query := fmt.Sprintf(`{"size":%d,"version":true,"query":{"bool":{"should":[%s]}}}`, sampleSize, strings.Join(clauses, ","))
	s.refreshIfAllowed(ctx)
	type searchReply struct {
		Hits struct {
			Hits []sampledDocument `json:"hits"`
		} `json:"hits"`
	}
	reply, err := s.callAPI[searchReply](ctx, http.MethodPost, "/"+s.spec.Target+"/_search?allow_partial_search_results=false", []byte(query))
	return reply.Hits.Hits, err
}

// listUnlistedFields returns the paths of the mapped fields that the field list does not select.
func listUnlistedFields(names []string, prefix string, parent *fieldMapping) (paths []string) {
	for name, field := range parent.Properties {
		switch path := prefix + name; {
		case field.Type == "alias" || slices.Contains(names, path):
		case document.SelectsInside(names, path):
			paths = append(paths, listUnlistedFields(names, path+".", field)...)
		default:
			paths = append(paths, path)
		}
	}
	return paths
}

// refreshIfAllowed makes recent writes searchable, unless the user lacks the refresh permission.
func (s *Sink) refreshIfAllowed(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	_, _ = s.sendRequest(ctx, http.MethodPost, "/"+s.spec.Target+"/_refresh", nil)
}
