package opensearch

import (
	"context"
	"fmt"
	"maps"
	"net/http"

	"indexrelay/internal/apperror"
	"indexrelay/workers"
)

type indexInfo struct {
	name    string
	Aliases map[string]struct {
		IsWriteIndex bool `json:"is_write_index"`
	} `json:"aliases"`
	Mappings indexMapping `json:"mappings"`
	Settings struct {
		Index struct {
			UUID          string `json:"uuid"`
			DerivedSource struct {
				Enabled string `json:"enabled"`
			} `json:"derived_source"`
		} `json:"index"`
	} `json:"settings"`
}

// loadIndex reads the target's write index, and caches it.
func (s *Sink) loadIndex(ctx context.Context) (*indexInfo, error) {
	path := "/" + s.spec.Target + "?filter_path=error,**.settings.index.uuid,**.settings.index.derived_source,**.is_write_index,**.mappings"
	indices, err := s.callAPI[map[string]*indexInfo](ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	for name, index := range indices {
		if index != nil && (len(indices) == 1 || index.Aliases[s.spec.Target].IsWriteIndex) {
			index.name = name
			s.index.Store(index)
			return index, nil
		}
	}
	return nil, fmt.Errorf("alias %q has no write index", s.spec.Target)
}

// getIndex returns the cached index, which each call of ReadTargetID refreshes.
func (s *Sink) getIndex(ctx context.Context) (*indexInfo, error) {
	if index := s.index.Load(); index != nil {
		return index, nil
	}
	return s.loadIndex(ctx)
}

// resolveIndex returns the target's write index, or "" if there is none.
func (s *Sink) resolveIndex(ctx context.Context) (name, uuid string, err error) {
	index, err := s.loadIndex(ctx)
	if hasErrorType(err, indexNotFound) {
		return "", "", nil
	} else if err != nil {
		return "", "", err
	}
	return index.name, index.Settings.Index.UUID, nil
}

// ReadTargetID implements workers.Sink with the index's own UUID.
func (s *Sink) ReadTargetID(ctx context.Context) (string, error) {
	name, uuid, err := s.resolveIndex(ctx)
	if name != "" {
		s.isConcrete.Store(name == s.spec.Target)
	}
	return uuid, err
}

// CreateInitialTarget implements workers.Sink. The index's name is fixed, so concurrent workers create only one.
func (s *Sink) CreateInitialTarget(ctx context.Context) error {
	return s.CreateInitialTargetAs(ctx, workers.FormatConcreteName(s.spec.Target, 1))
}

// CreateInitialTargetAs implements workers.Rebuilder.
func (s *Sink) CreateInitialTargetAs(ctx context.Context, index string) error {
	definition := s.definition
	definition.Aliases = map[string]aliasAction{s.spec.Target: {}}
	maps.Copy(definition.Aliases, s.definition.Aliases)
	_, err := s.callAPI[struct{}](ctx, http.MethodPut, "/"+index, encodeJSON(definition))
	if hasErrorType(err, "resource_already_exists_exception") {
		_, err = s.callAPI[struct{}](ctx, http.MethodPut, "/"+index+"/_alias/"+s.spec.Target, encodeJSON(definition.Aliases[s.spec.Target]))
	}
	return s.wrapMappingFileError(err)
}

func (s *Sink) wrapMappingFileError(err error) error {
	if s.config.MappingFile != "" && (hasErrorType(err, "mapper_parsing_exception") || hasErrorType(err, "settings_exception") || hasErrorType(err, "illegal_argument_exception") ||
		hasErrorType(err, "invalid_alias_name_exception")) {
		return apperror.NewConfigError("OpenSearch rejected OPENSEARCH_MAPPING_FILE: %v", err)
	}
	return err
}
