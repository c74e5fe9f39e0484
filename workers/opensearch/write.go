package opensearch

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"strconv"
	"time"

	"indexrelay/document"
	"indexrelay/outbox"
	"indexrelay/workers"
)

// guardAction changes nothing. A versioned delete, or any write to a plain index, creates a
// missing index, unless another action of the same request requires an alias of that name.
const guardAction = `{"update":{"_id":"\u0000","require_alias":true}}` + "\n" + `{"doc":{}}` + "\n"

// WriteItems implements workers.Sink with one bulk request; the fence is the external version.
func (s *Sink) WriteItems(ctx context.Context, fence int64, items []outbox.Item) ([]*workers.Failure, *workers.Failure) {
	check, err := s.prepareMapping(ctx, items)
	if err != nil {
		return nil, convertToOutage(err)
	}
	failures := check.failures
	accepted, indexes := make([]outbox.Item, 0, len(items)), make([]int, 0, len(items))
	for i, item := range items {
		if failures[i] == nil {
			accepted, indexes = append(accepted, item), append(indexes, i)
		}
	}
	if len(accepted) == 0 {
		return failures, nil
	}
	results, requestFailure := s.sendBulk(ctx, fence, accepted)
	if requestFailure != nil {
		return nil, requestFailure
	}
	// A new field has a type only once a document has mapped it.
	if check.hasUnmapped {
		if check, err = s.recheckNumbers(ctx, items); err != nil {
			return nil, convertToOutage(err)
		}
	}
	for i, index := range indexes {
		failures[index] = cmp.Or(results[i], check.failures[index])
	}
	return failures, nil
}

func (s *Sink) sendBulk(ctx context.Context, fence int64, items []outbox.Item) ([]*workers.Failure, *workers.Failure) {
	body, upsertCount, err := s.buildBulkBody(fence, items)
	if err != nil {
		return nil, workers.NewDamagedDocumentFailure(err)
	}
	path := "/" + s.spec.Target + "/_bulk?filter_path=" + bulkReplyFilter + "&refresh=" + s.config.Refresh +
		"&timeout=" + strconv.FormatInt(computeShardTimeout(ctx).Milliseconds(), 10) + "ms"
	if upsertCount > 0 && !s.isConcrete.Load() {
		path += "&require_alias=true"
	} else {
		body = append(body, guardAction...)
	}
	text, requestErr := s.sendRequest(ctx, http.MethodPost, path, body)
	if requestErr != nil {
		return nil, &requestErr.Failure
	}
	return s.parseBulkReply(text, items)
}

// computeShardTimeout returns how long OpenSearch may wait for a missing shard. With its default of
// one minute the whole request would time out, and the timeout would be attributed to the items.
func computeShardTimeout(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(max(time.Until(deadline)/4, time.Millisecond), time.Second)
	}
	return time.Second
}

func (s *Sink) buildBulkBody(fence int64, items []outbox.Item) (body []byte, upsertCount int, err error) {
	version := `,"version":` + strconv.FormatInt(fence, 10) + `,"version_type":"external_gte"}}` + "\n"
	size := len(guardAction)
	for _, item := range items {
		size += len(version) + len(item.Document) + 3*len(item.Embedding)
	}
	body = make([]byte, 0, size)
	var fields document.FieldReader
	for _, item := range items {
		action := `{"index":{"_id":`
		if item.Deleted {
			action = `{"delete":{"_id":`
		}
		if body, err = jsontext.AppendQuote(append(body, action...), item.ProductID); err != nil {
			return nil, 0, err
		}
		if body = append(body, version...); item.Deleted {
			continue
		}
		if body, err = s.appendSource(body, &fields, item); err != nil {
			return nil, 0, err
		}
		body = append(body, '\n')
		upsertCount++
	}
	return body, upsertCount, nil
}

// appendSource appends the document that the index holds for an item.
func (s *Sink) appendSource(body []byte, fields *document.FieldReader, item outbox.Item) ([]byte, error) {
	body = append(body, '{')
	start := len(body)
	appendMember := func(name string, value jsontext.Value) {
		if len(body) > start {
			body = append(body, ',')
		}
		body, _ = jsontext.AppendQuote(body, name) // the name matched a valid one
		body = append(append(body, ':'), value...)
	}
	if err := fields.VisitFields(item.Document, s.spec.Fields, appendMember); err != nil {
		return nil, err
	}
	if s.NeedsEmbedding() {
		embedding, err := json.Marshal(document.DecodeVector(item.Embedding))
		if err != nil {
			return nil, err
		}
		appendMember("embedding", embedding)
	}
	return append(body, '}'), nil
}
