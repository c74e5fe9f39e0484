package qdrant

import (
	"errors"
	"regexp"
	"strings"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"indexrelay/workers"
)

// pointCountPattern matches the limits on the number of points in one request.
const pointCountPattern = `Limit exceeded \d+ > \d+|Condition size limit reached|request larger than rate limiter capacity`

var (
	pointCountReasons = regexp.MustCompile(pointCountPattern)
	// configurationReasons depend on the collection's settings, never on a point, and quote none.
	configurationReasons = regexp.MustCompile(`^([\w ]+: )*(Write rate limit exceeded, )?(` + pointCountPattern +
		`|Filter condition limit reached|Resident memory usage is at|Max [\w ]+ limit of|Shard key not specified)`)
)

// classifyError returns the failure of a request. Qdrant reports a full collection or a wrong
// setting as InvalidArgument, so that code alone is never ErrorPermanent.
func (s *Sink) classifyError(err error) *workers.Failure {
	if rateLimitErr, ok := errors.AsType[*qdrant.QdrantResourceExhaustedError](err); ok {
		return &workers.Failure{Class: workers.ErrorUnavailable, Cause: "Qdrant's write rate limit is reached", Detail: rateLimitErr.Reason, Reason: rateLimitErr.Reason}
	}
	code, message := status.Code(err), status.Convert(err).Message()
	messageContains := func(text string) bool { return strings.Contains(strings.ToLower(message), text) }
	f := &workers.Failure{Class: workers.ErrorUnavailable, Cause: "Qdrant answered " + code.String(), Detail: message}
	if configurationReasons.MatchString(message) {
		f.Reason = message
		return f
	}
	switch code {
	case codes.Unavailable, codes.Canceled:
		f.Cause, f.Detail = "cannot reach Qdrant ("+message+")", ""
		if messageContains("frame too large") {
			f.Cause = "QDRANT_URL seems to be Qdrant's REST port; give its gRPC port"
		}
	case codes.DeadlineExceeded:
		f.Class, f.Cause = workers.ErrorTimeout, "Qdrant did not answer in time"
	case codes.NotFound:
		f.Cause = workers.DescribeMissingTarget(s.spec.Target)
	case codes.Unauthenticated, codes.PermissionDenied:
		f.Cause += "; check QDRANT_API_KEY"
	case codes.ResourceExhausted, codes.OutOfRange:
		if messageContains("larger than") || messageContains("too large") {
			f.Class, f.Cause = workers.ErrorPermanent, "too large for Qdrant"
		}
	case codes.InvalidArgument:
		// Vectors were checked against the collection, so it is full or has been replaced.
		if !messageContains("limit of") && !messageContains("vector name") && !messageContains("dimension error") {
			f.Class = workers.ErrorUnknown
		}
	case codes.Unknown:
		f.Class = workers.ErrorUnknown
	}
	return f
}

// wrapError is for requests that contain no product data, so the server's message is safe to log.
func (s *Sink) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(s.classifyError(err).FormatDetail())
}

// classifyWriteReply returns the failure of a write, or nil. Qdrant can report a timeout in a
// successful reply.
func (s *Sink) classifyWriteReply(reply *qdrant.PointsOperationResponse, err error, pointCount int) *workers.Failure {
	if err != nil {
		// The worker splits a request after ErrorPermanent. A limit that rejects a single point is an outage.
		if pointCount > 1 && pointCountReasons.MatchString(err.Error()) {
			return &workers.Failure{Class: workers.ErrorPermanent, Cause: "too large for Qdrant"}
		}
		return s.classifyError(err)
	}
	if state := reply.GetResult().GetStatus(); state != qdrant.UpdateStatus_Completed {
		return &workers.Failure{Class: workers.ErrorUnavailable, Cause: "Qdrant left the write at " + state.String()}
	}
	return nil
}
