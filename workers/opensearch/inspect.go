package opensearch

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"indexrelay/document"
	"indexrelay/internal/apperror"
	"indexrelay/outbox"
	"indexrelay/workers"
)

const scanPageSize = 5000

type storedDocument struct {
	ID      string         `json:"_id"`
	Version int64          `json:"_version"`
	Found   bool           `json:"found"`
	Source  jsontext.Value `json:"_source"`
	Error   *serverError   `json:"error"`
}

// fetchDocuments reads in real time, so it needs no refresh.
func (s *Sink) fetchDocuments(ctx context.Context, ids []string) ([]storedDocument, error) {
	var reply struct {
		Docs []storedDocument `json:"docs"`
	}
	if err := s.queryDocuments(ctx, "/"+s.spec.Target+"/_mget", map[string][]string{"ids": ids}, &reply); err != nil {
		return nil, err
	} else if len(reply.Docs) != len(ids) {
		return nil, fmt.Errorf("the _mget reply has %d documents: expected %d", len(reply.Docs), len(ids))
	}
	if i := slices.IndexFunc(reply.Docs, func(d storedDocument) bool { return d.Error != nil }); i >= 0 {
		return nil, fmt.Errorf("read from %q: %s: %s", s.spec.Target, reply.Docs[i].Error.Type, reply.Docs[i].Error.joinReasons())
	}
	return reply.Docs, nil
}

type scrollReply struct {
	ScrollID string `json:"_scroll_id"`
	TimedOut bool   `json:"timed_out"`
	Shards   struct {
		Total      int `json:"total"`
		Successful int `json:"successful"`
	} `json:"_shards"`
	Hits struct {
		Hits []storedDocument `json:"hits"`
	} `json:"hits"`
}

// ScanEntries implements workers.Inspector.
func (s *Sink) ScanEntries(ctx context.Context, visit func([]workers.Entry) error) error {
	s.refreshIfAllowed(ctx)
	const options = "scroll=5m&filter_path=error,_scroll_id,timed_out,_shards,hits.hits._id,hits.hits._version"
	var page scrollReply
	defer func() { s.clearScroll(ctx, page.ScrollID) }()
	query := jsontext.Value(fmt.Sprintf(`{"size":%d,"sort":["_doc"],"_source":false,"version":true}`, scanPageSize))
	err := s.queryDocuments(ctx, "/"+s.spec.Target+"/_search?allow_partial_search_results=false&"+options, query, &page)
	for ; err == nil; err = s.queryDocuments(ctx, "/_search/scroll?"+options, map[string]string{"scroll_id": page.ScrollID}, &page) {
		if page.TimedOut || page.Shards.Successful < page.Shards.Total {
			return fmt.Errorf("scan of %q is incomplete: %d of %d shards responded, timed_out=%t", s.spec.Target, page.Shards.Successful, page.Shards.Total, page.TimedOut)
		}
		entries := make([]workers.Entry, len(page.Hits.Hits))
		for i, doc := range page.Hits.Hits {
			id, _ := document.CanonicalizeID(doc.ID)
			entries[i] = workers.Entry{Key: doc.ID, ProductID: id, HasNonCanonicalID: id != doc.ID, Fence: doc.Version}
		}
		if err := visit(entries); err != nil || len(entries) < scanPageSize {
			return err
		}
		page.Hits.Hits = page.Hits.Hits[:0]
	}
	return err
}

// clearScroll releases the scroll's segments early. If it fails, the scroll expires after five minutes.
func (s *Sink) clearScroll(ctx context.Context, id string) {
	if body, err := json.Marshal(map[string]string{"scroll_id": id}); err == nil && id != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = s.sendRequest(ctx, http.MethodDelete, "/_search/scroll", body)
	}
}

// RemoveEntries implements workers.Inspector.
func (s *Sink) RemoveEntries(ctx context.Context, fence int64, entries []workers.Entry) error {
	items := make([]outbox.Item, len(entries))
	for i, entry := range entries {
		items[i] = outbox.Item{ProductID: entry.Key, Deleted: true}
	}
	itemFailures, requestFailure := s.WriteItems(ctx, fence, items)
	for _, failure := range append(itemFailures, requestFailure) {
		// A version conflict is ErrorUnknown, and means that the product was written under a higher fence.
		if failure != nil && (failure == requestFailure || failure.Class != workers.ErrorUnknown) {
			return failure
		}
	}
	return nil
}

// ExportEntries implements workers.Exporter.
func (s *Sink) ExportEntries(ctx context.Context, entries []workers.Entry) ([]*workers.Content, error) {
	index, err := s.getIndex(ctx)
	if err != nil {
		return nil, err
	}
	isExcluded := func(path string) bool { return index.Mappings.Source.excludesField(strings.Split(path, ".")[0]) }
	if i := slices.IndexFunc(s.spec.Fields, isExcluded); i >= 0 {
		return nil, apperror.NewConfigError("index %q excludes %q from _source, so it cannot be read back, and writing the rest would erase it. Import a file instead",
			s.spec.Target, s.spec.Fields[i])
	}
	ids := make([]string, len(entries))
	for i, entry := range entries {
		if ids[i] = entry.Key; entry.Key == "" {
			ids[i] = entry.ProductID
		}
	}
	docs, err := s.fetchDocuments(ctx, ids)
	if err != nil {
		return nil, err
	}
	contents := make([]*workers.Content, len(docs))
	for i, doc := range docs {
		if !doc.Found {
			continue
		}
		content := &workers.Content{Fields: doc.parseFields()}
		content.Embedding, _ = document.ParseVector(content.Fields["embedding"]) // nil unless it has one
		delete(content.Fields, "embedding")
		contents[i] = content
	}
	return contents, nil
}
