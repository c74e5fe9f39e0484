package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"indexrelay/workers"
)

// serverError is the error object of a reply or of one item in it.
type serverError struct {
	Type     string       `json:"type"`
	Reason   string       `json:"reason"`
	CausedBy *serverError `json:"caused_by"`
}

func (e serverError) joinReasons() string {
	if e.CausedBy == nil {
		return e.Reason
	}
	return e.Reason + ": " + e.CausedBy.joinReasons()
}

// outageReasons has, by error type, the reasons that mean an outage wherever they are in a chain of
// causes. They quote no document. The patterns are anchored, so that a quoted value cannot match.
var outageReasons = map[string]*regexp.Regexp{
	"index_closed_exception":        regexp.MustCompile(``),
	"cluster_block_exception":       regexp.MustCompile(``),
	"circuit_breaking_exception":    regexp.MustCompile(``),
	"knn_circuit_breaker_exception": regexp.MustCompile(``),
	"illegal_argument_exception":    regexp.MustCompile(`^pipeline with id \[[^]]*] (does not exist$|could not be loaded)`),
	"illegal_state_exception": regexp.MustCompile(
		`^(Indexing knn vector fields is rejected as circuit breaker|KNN plugin is disabled|Model ID '[^']*' is not created|pipeline with id \[[^]]*] could not be loaded)`),
}

func (e *serverError) findOutageCause() *serverError {
	for ; e != nil; e = e.CausedBy {
		if pattern := outageReasons[e.Type]; pattern != nil && pattern.MatchString(e.Reason) {
			return e
		}
	}
	return nil
}

// itemReasons matches the reasons of an illegal_argument_exception that depend on the document
// alone: a limit of the mapping, or a value that an ingest processor cannot handle.
var itemReasons = regexp.MustCompile(`immense term|cannot be changed from type|^Limit of (total fields|mapping depth|nested fields)|` +
	`^Field name \[.*] is (too long|longer than)|^DocValuesField ".*" is too large|^startOffset must be non-negative|` +
	`^unable to (convert|parse date) \[|^\[.*] is not a boolean value|^Provided Grok expressions do not match|^[\w.]+\.JsonParseException|` +
	`^field \[.*] (not present as part of path|doesn't exist|already exists|is null|of type \[.*] cannot be cast)`)

// requestError is the error of a whole request.
type requestError struct {
	workers.Failure
	errorType string
	status    int
}

func (f *requestError) Error() string { return f.FormatDetail() }

func hasErrorType(err error, errorType string) bool {
	requestErr, ok := errors.AsType[*requestError](err)
	return ok && requestErr.errorType == errorType
}

const indexNotFound = "index_not_found_exception"

func newTransportError(err error) *requestError {
	if errors.Is(err, context.DeadlineExceeded) {
		return &requestError{Failure: workers.Failure{Class: workers.ErrorTimeout, Cause: "OpenSearch did not answer in time"}}
	}
	return &requestError{Failure: workers.Failure{Class: workers.ErrorUnavailable, Cause: "cannot reach OpenSearch (" + err.Error() + ")"}}
}

// convertToOutage returns the failure of a write whose mapping request failed, which no item caused.
func convertToOutage(err error) *workers.Failure {
	outage := workers.Failure{Cause: err.Error()}
	if requestErr, ok := errors.AsType[*requestError](err); ok {
		outage = requestErr.Failure
	}
	outage.Class = workers.ErrorUnavailable
	return &outage
}

// newStatusError is ErrorPermanent only for status 413: no other status of a whole request is caused by its items.
func (s *Sink) newStatusError(status int, serverErr serverError) *requestError {
	f := &requestError{Failure: *s.classifyError(status, serverErr), errorType: serverErr.Type, status: status}
	if status == http.StatusRequestEntityTooLarge {
		f.Class, f.Cause = workers.ErrorPermanent, "413 too large for OpenSearch"
	} else if f.Class == workers.ErrorPermanent {
		f.Class = workers.ErrorUnknown
	}
	return f
}

// classifyError checks the error's type before the status, because an outage can have status 400, 403 or 404.
func (s *Sink) classifyError(status int, serverErr serverError) *workers.Failure {
	f := &workers.Failure{Class: workers.ErrorUnknown, Cause: strings.TrimSpace(fmt.Sprintf("%d %s", status, serverErr.Type)), Detail: serverErr.joinReasons()}
	if serverErr.Type == "" {
		f.Cause += " " + http.StatusText(status)
	}
	if cause := serverErr.findOutageCause(); cause != nil {
		f.Class, f.Reason = workers.ErrorUnavailable, cause.Reason
		return f
	}
	switch serverErr.Type {
	case indexNotFound:
		f.Class, f.Cause = workers.ErrorUnavailable, workers.DescribeMissingTarget(s.spec.Target)
		return f
	case "fail_processor_exception", "find_match": // the second is the dissect processor's
		f.Class = workers.ErrorPermanent
		return f
	case "mapper_parsing_exception", "strict_dynamic_mapping_exception", "document_parsing_exception", "mapper_exception":
		if status == http.StatusBadRequest {
			f.Class = workers.ErrorPermanent
			return f
		}
	case "illegal_argument_exception":
		if itemReasons.MatchString(serverErr.Reason) {
			f.Class = workers.ErrorPermanent
		} else if strings.Contains(serverErr.Reason, "write index") {
			f.Class, f.Cause = workers.ErrorUnavailable, fmt.Sprintf("alias %q has no write index", s.spec.Target)
		}
		return f
	}
	switch {
	case status == http.StatusUnauthorized:
		f.Class, f.Cause = workers.ErrorUnavailable, "401 Unauthorized; check OPENSEARCH_USER and OPENSEARCH_PASSWORD"
	case status == http.StatusGatewayTimeout:
		f.Class = workers.ErrorTimeout
	case status >= http.StatusInternalServerError, status == http.StatusForbidden, status == http.StatusNotFound,
		status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status/100 == 3:
		f.Class = workers.ErrorUnavailable
	}
	return f
}
