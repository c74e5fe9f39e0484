package opensearch

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"

	"indexrelay/workers"
)

// lenientOptions accept the invalid UTF-8 and duplicate names that other programs' documents can have.
var lenientOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// sendRequest returns the body of a successful reply.
func (s *Sink) sendRequest(ctx context.Context, method, path string, body []byte) ([]byte, *requestError) {
	reply, err := s.client.sendRequest(ctx, nodeRequest{method: method, path: path, body: body})
	if err != nil {
		return nil, newTransportError(err)
	}
	if reply.status >= http.StatusMultipleChoices {
		var errorReply struct {
			Error serverError `json:"error"`
		}
		_ = json.Unmarshal(reply.body, &errorReply, lenientOptions) // a proxy's error page is classified by its status alone
		return nil, s.newStatusError(reply.status, errorReply.Error)
	}
	return reply.body, nil
}

// callAPI sends a request that contains no product data, so its errors are safe to log.
func (s *Sink) callAPI[Reply any](ctx context.Context, method, path string, body []byte) (reply Reply, err error) {
	text, requestErr := s.sendRequest(ctx, method, path, body)
	if requestErr != nil {
		return reply, requestErr
	}
	if err := json.Unmarshal(text, &reply, lenientOptions); err != nil {
		return reply, fmt.Errorf("the reply to %s %s is not OpenSearch's: %w", method, path, err) // stored as a failure cause
	}
	return reply, nil
}

// queryDocuments posts a request whose reply contains documents, with a timeout of workers.ReadTimeout.
func (s *Sink) queryDocuments[Request, Reply any](ctx context.Context, path string, request Request, reply *Reply) error {
	body, err := json.Marshal(request, lenientOptions)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	text, requestErr := s.sendRequest(ctx, http.MethodPost, path, body)
	if requestErr != nil {
		return requestErr
	}
	if json.Unmarshal(text, reply, lenientOptions) != nil { // the decoder's error could quote a document
		return fmt.Errorf("cannot decode the reply to %s: expected JSON from OpenSearch", path)
	}
	return nil
}
