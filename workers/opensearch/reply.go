package opensearch

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"

	"indexrelay/outbox"
	"indexrelay/workers"
)

const bulkReplyFilter = "error,items.*._id,items.*.result,items.*.status,items.*.error"

type bulkReply struct {
	Items []struct {
		Index  bulkItem `json:"index"`
		Delete bulkItem `json:"delete"`
		// Update is where some versions report a dropped document.
		Update bulkItem `json:"update"`
	} `json:"items"`
}

type bulkItem struct {
	ID     string       `json:"_id"`
	Result string       `json:"result"`
	Status int          `json:"status"`
	Error  *serverError `json:"error"`
}

var (
	incompleteReply = &workers.Failure{Class: workers.ErrorUnavailable, Cause: "the bulk reply does not account for every item"}
	droppedDocument = &workers.Failure{
		Class: workers.ErrorPermanent, Cause: "an ingest pipeline dropped the document",
		Detail: "OpenSearch answered noop, and keeps any earlier version of it",
	}
)

// parseBulkReply returns a failure or nil for each item. One extra result in the reply belongs to guardAction.
func (s *Sink) parseBulkReply(text []byte, items []outbox.Item) ([]*workers.Failure, *workers.Failure) {
	var reply bulkReply
	// An error's text can quote a truncated UTF-8 sequence.
	if json.Unmarshal(text, &reply, jsontext.AllowInvalidUTF8(true)) != nil || len(reply.Items) < len(items) || len(reply.Items) > len(items)+1 {
		return nil, incompleteReply
	}
	failures := make([]*workers.Failure, len(items))
	results := make([]bulkItem, len(items))
	for i, item := range items {
		if results[i] = cmp.Or(reply.Items[i].Index, reply.Items[i].Update); item.Deleted {
			results[i] = reply.Items[i].Delete
		}
		failures[i] = s.classifyResult(item, results[i])
	}
	if cmp.Or(failures...) == nil {
		return failures, nil
	}
	// OpenSearch reorders the results of the documents that an ingest pipeline failed or dropped.
	resultsByID := make(map[string]bulkItem, len(items))
	for _, result := range results {
		resultsByID[result.ID] = result
	}
	for i, item := range items {
		if results[i].ID == "" || results[i].ID == item.ProductID {
			continue
		} else if result, found := resultsByID[item.ProductID]; found {
			failures[i] = s.classifyResult(item, result)
		} else {
			failures[i] = incompleteReply
		}
	}
	return failures, nil
}

func (s *Sink) classifyResult(item outbox.Item, result bulkItem) *workers.Failure {
	switch {
	case result.Error != nil:
		return s.classifyError(result.Status, *result.Error)
	case result.Result == "noop":
		return droppedDocument
	case result.Status/100 == 2, item.Deleted && result.Status == http.StatusNotFound:
		return nil
	}
	return s.classifyError(result.Status, serverError{})
}
