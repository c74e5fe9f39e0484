package opensearch

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"indexrelay/workers"
)

type indexMetadata struct {
	Aliases map[string]struct {
		IndexRouting string `json:"index_routing"`
	} `json:"aliases"`
	Mappings metaMapping `json:"mappings"`
	Settings struct {
		Index struct {
			DefaultPipeline string `json:"default_pipeline"`
			FinalPipeline   string `json:"final_pipeline"`
		} `json:"index"`
	} `json:"settings"`
}

type metaMapping struct {
	Meta map[string]jsontext.Value `json:"_meta"`
}

// readIndexMetadata reads the target's write index.
func (s *Sink) readIndexMetadata(ctx context.Context) (name string, index indexMetadata, err error) {
	// The UUID keeps an index in the reply that has none of the other parts.
	path := "/" + s.spec.Target + "?filter_path=error,**.settings.index.uuid,**.settings.index.*_pipeline,**.mappings._meta,**.index_routing"
	text, requestErr := s.sendRequest(ctx, http.MethodGet, path, nil)
	if requestErr != nil {
		return "", index, requestErr
	}
	var indices map[string]indexMetadata
	if err := json.Unmarshal(text, &indices); err != nil {
		return "", index, fmt.Errorf("the reply to GET /%s is not OpenSearch's: %w", s.spec.Target, err)
	}
	for name = range indices {
	}
	if len(indices) != 1 {
		name, _, err = s.resolveIndex(ctx)
	}
	return name, indices[name], err
}

// ReadMetadata implements workers.MetadataStore with the mapping's _meta.
func (s *Sink) ReadMetadata(ctx context.Context) (workers.Metadata, error) {
	_, index, err := s.readIndexMetadata(ctx)
	if err != nil {
		return workers.Metadata{}, err
	}
	settings := index.Settings.Index
	metadata := workers.Metadata{
		Values:          map[string]string{},
		TransformsItems: cmp.Or(settings.DefaultPipeline, "_none") != "_none" || cmp.Or(settings.FinalPipeline, "_none") != "_none",
		RequiresAlias:   index.Aliases[s.spec.Target].IndexRouting != "",
	}
	for key, value := range index.Mappings.Meta {
		if text, err := jsontext.AppendUnquote(nil, value); err == nil {
			metadata.Values[key] = string(text)
		}
	}
	return metadata, nil
}

// UpdateMetadata implements workers.MetadataStore. OpenSearch replaces _meta as a whole, so a
// concurrent update can be lost; workers write their mark again when they find it outdated.
func (s *Sink) UpdateMetadata(ctx context.Context, changes map[string]string) error {
	name, index, err := s.readIndexMetadata(ctx)
	if err != nil {
		return err
	}
	meta := index.Mappings.Meta
	if meta == nil {
		meta = map[string]jsontext.Value{}
	}
	for key, value := range changes {
		if delete(meta, key); value != "" {
			if meta[key], err = jsontext.AppendQuote(nil, value); err != nil {
				return err
			}
		}
	}
	body, err := json.Marshal(metaMapping{meta}, json.Deterministic(true))
	if err != nil {
		return err
	}
	reply, err := s.callAPI[struct {
		Acknowledged bool `json:"acknowledged"`
	}](ctx, http.MethodPut, "/"+name+"/_mapping", body)
	// A write block is a 403 too, and is an outage.
	if requestErr, ok := errors.AsType[*requestError](err); ok && strings.HasPrefix(requestErr.Cause, "403") && requestErr.errorType != "cluster_block_exception" {
		return workers.ErrMetadataForbidden
	} else if err == nil && !reply.Acknowledged {
		return fmt.Errorf("OpenSearch did not acknowledge the update of _meta in %q", name)
	}
	return err
}

// SampleFences implements workers.MetadataStore. It reads the shards that are available.
func (s *Sink) SampleFences(ctx context.Context) ([]int64, error) {
	refreshCtx, cancel := context.WithTimeout(ctx, time.Second) // a refresh waits for a missing shard
	defer cancel()
	s.refreshIfAllowed(refreshCtx)
	query := fmt.Sprintf(`{"size":%d,"_source":false,"version":true,"query":{"function_score":{"random_score":{}}}}`, sampleSize)
	var reply scrollReply
	err := s.queryDocuments(ctx, "/"+s.spec.Target+"/_search?allow_partial_search_results=true", jsontext.Value(query), &reply)
	fences := make([]int64, len(reply.Hits.Hits))
	for i, hit := range reply.Hits.Hits {
		fences[i] = hit.Version
	}
	return fences, err
}
