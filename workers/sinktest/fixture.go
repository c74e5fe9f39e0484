package sinktest

import (
	"context"
	"encoding/binary"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"indexrelay/outbox"
	"indexrelay/workers"
)

const (
	// baseFence has the magnitude of a real fence, which is a time in microseconds. Tests change it by 1.
	baseFence int64 = 1_700_000_000_000_000
	// retryTimeout is long because the server may be busy.
	retryTimeout, retryInterval = time.Minute, 250 * time.Millisecond
)

// fixture is one subtest's target and a sink for it.
type fixture struct {
	*testing.T
	target Target
	sink   workers.Sink
}

func (f *fixture) openSink() workers.Sink {
	sink := f.target.OpenSink()
	f.Cleanup(func() { f.requireNoError("Close", sink.Close()) })
	return sink
}

// createTarget returns the new target's identity. Like a worker, it reads that before any write.
func (f *fixture) createTarget() string {
	f.Helper()
	f.requireNoError("CreateInitialTarget", f.sink.CreateInitialTarget(f.Context()))
	return f.readTargetID(f.sink)
}

func (f *fixture) readTargetID(sink workers.Sink) string {
	f.Helper()
	identity, err := sink.ReadTargetID(f.Context())
	f.requireNoError("ReadTargetID", err)
	return identity
}

// hasCapability reports whether capability is non-nil, and logs its name if it is not.
func (f *fixture) hasCapability[Capability comparable](name string, capability Capability) bool {
	f.Helper()
	var missing Capability
	if capability == missing {
		f.Logf("NOT RUN: the sink does not declare Capabilities.%s", name)
	}
	return capability != missing
}

func formatUUID(number int) string { return fmt.Sprintf("abcdef00-0000-4000-8000-%012d", number) }

func encodeVector(components [VectorSize]float32) []byte {
	vector, _ := binary.Append(nil, binary.LittleEndian, components) // an array has a fixed size
	return vector
}

// event has a field that is not in ListFields, which a sink must ignore.
type event struct {
	ProductID   string `json:"product_id"`
	Name        string `json:"product_name"`
	Description string `json:"description,omitzero"`
	Unlisted    bool   `json:"unlisted"`
}

func (e event) buildItem() outbox.Item {
	document, _ := json.Marshal(e) // the suite's strings are valid UTF-8
	return outbox.Item{ProductID: e.ProductID, Document: document, Embedding: encodeVector([...]float32{1, -2, 0.5, 4})}
}

func newUpsert(productID, name string) outbox.Item {
	return event{ProductID: productID, Name: name}.buildItem()
}

func newDelete(productID string) outbox.Item { return outbox.Item{ProductID: productID, Deleted: true} }

// sendItems returns a failure or nil for each item. Like a worker, it splits a request that fails
// as a whole with ErrorPermanent.
func (f *fixture) sendItems(ctx context.Context, sink workers.Sink, fence int64, items ...outbox.Item) []*workers.Failure {
	f.Helper()
	itemFailures, requestFailure := sink.WriteItems(ctx, fence, items)
	switch half := len(items) / 2; {
	case requestFailure == nil && len(itemFailures) != len(items):
		f.Fatalf("WriteItems returned %d results for %d items", len(itemFailures), len(items))
	case requestFailure != nil && requestFailure.Class == workers.ErrorPermanent && half > 0:
		return slices.Concat(f.sendItems(ctx, sink, fence, items[:half]...), f.sendItems(ctx, sink, fence, items[half:]...))
	case requestFailure != nil:
		return slices.Repeat([]*workers.Failure{requestFailure}, len(items))
	}
	return itemFailures
}

// sendWithRetries repeats sendItems while the server is unavailable, so that an outage cannot be
// mistaken for a fence check.
func (f *fixture) sendWithRetries(sink workers.Sink, fence int64, items ...outbox.Item) (failures []*workers.Failure) {
	f.Helper()
	f.retryUntil("a write with no outage", func() bool {
		failures = f.sendItems(f.Context(), sink, fence, items...)
		index := slices.IndexFunc(failures, func(failure *workers.Failure) bool {
			return failure != nil && (failure.Class == workers.ErrorUnavailable || failure.Class == workers.ErrorTimeout)
		})
		if index >= 0 {
			f.Logf("retrying the write of %q: %s", items[index].ProductID, failures[index].FormatDetail())
		}
		return index < 0
	})
	return failures
}

func (f *fixture) retryUntil(description string, condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(retryTimeout); !condition(); time.Sleep(retryInterval) {
		if time.Now().After(deadline) {
			f.Fatalf("timed out after %s: expected %s", retryTimeout, description)
		}
	}
}

// writeItems requires every item to succeed.
func (f *fixture) writeItems(sink workers.Sink, fence int64, items ...outbox.Item) {
	f.Helper()
	for i, failure := range f.sendWithRetries(sink, fence, items...) {
		if failure != nil {
			f.Fatalf("write of %q under fence %d failed: %s", items[i].ProductID, fence, failure.FormatDetail())
		}
	}
}

func (f *fixture) requireNoError(operation string, err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("%s: %v", operation, err)
	}
}

func (f *fixture) expectEqual[Value comparable](label string, actual, expected Value) {
	f.Helper()
	if actual != expected {
		f.Errorf("%s: got %+v, expected %+v", label, actual, expected)
	}
}

// expectFields takes nil for an absent product.
func (f *fixture) expectFields(productID string, expected map[string]string) {
	f.Helper()
	if actual := f.target.ReadFields(productID); !maps.Equal(actual, expected) || (actual == nil) != (expected == nil) {
		f.Errorf("stored fields of %q: got %#v, expected %#v", productID, actual, expected)
	}
}

func (f *fixture) expectName(productID, name string) {
	f.Helper()
	f.expectFields(productID, map[string]string{"product_name": name})
}

func (f *fixture) expectAbsent(productID string) {
	f.Helper()
	f.expectFields(productID, nil)
}

func (f *fixture) expectNotPermanent(label string, failure *workers.Failure) {
	f.Helper()
	if failure != nil && failure.Class == workers.ErrorPermanent {
		f.Errorf("%s: got ErrorPermanent (%s), expected a retryable class", label, failure.FormatDetail())
	}
}

func (f *fixture) expectRetryableFailure(label string, failure *workers.Failure) {
	f.Helper()
	if failure == nil {
		f.Errorf("%s: got success, expected a retryable failure", label)
	}
	f.expectNotPermanent(label, failure)
}
