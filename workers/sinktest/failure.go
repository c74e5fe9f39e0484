package sinktest

import (
	"context"
	"strings"
	"time"

	"indexrelay/outbox"
	"indexrelay/workers"
)

func testInvalidItem(f *fixture) {
	f.createTarget()
	const productID, productText = "sku-confidential", "confidential"
	damaged := newUpsert(productID, productText)
	damaged.Document = []byte(`{"product_name":` + productText + `}`)

	fence := baseFence
	for name, invalid := range map[string]outbox.Item{"invalid item": f.target.NewInvalidItem(productID, productText), "damaged document": damaged} {
		f.writeItems(f.sink, fence, newUpsert(productID, "previous"), newUpsert(formatUUID(3), "to delete"))
		failures := f.sendWithRetries(f.sink, fence+1, newUpsert(formatUUID(1), name), invalid, newUpsert(formatUUID(2), name), newDelete(formatUUID(3)))
		fence += 2
		if failure := failures[1]; failure == nil {
			f.Errorf("%s: got success, expected ErrorPermanent", name)
		} else {
			f.expectEqual(name+": class", failure.Class, workers.ErrorPermanent)
			f.expectEqual(name+": Cause is empty", failure.Cause == "", false)
			if text := failure.Cause + " " + failure.Reason; strings.Contains(text, productText) {
				f.Errorf("%s: Cause and Reason are logged, and contain product text: %q", name, text)
			}
		}
		f.expectEqual(name+": failures of the other items", [3]*workers.Failure{failures[0], failures[2], failures[3]}, [3]*workers.Failure{})
		f.expectName(productID, "previous")
		f.expectName(formatUUID(1), name)
		f.expectName(formatUUID(2), name)
		f.expectAbsent(formatUUID(3))
	}
}

// listRequests returns each mix of operations, because a sink can use another request for each.
func listRequests() map[string][]outbox.Item {
	upsert, deletion := newUpsert(formatUUID(1), "tent"), newDelete(formatUUID(2))
	return map[string][]outbox.Item{"upsert": {upsert}, "delete": {deletion}, "upsert and delete": {upsert, deletion}}
}

// expectFailedWrites expects a retryable failure for every item of every mix of operations.
func (f *fixture) expectFailedWrites(ctx context.Context, sink workers.Sink, condition string) {
	f.Helper()
	for name, items := range listRequests() {
		for _, failure := range f.sendItems(ctx, sink, baseFence+10, items...) {
			f.expectRetryableFailure(name+" with "+condition, failure)
		}
	}
}

// expectFailedIdentityRead expects an error, because "" would make a worker create the target again.
func (f *fixture) expectFailedIdentityRead(ctx context.Context, condition string) {
	f.Helper()
	if identity, err := f.sink.ReadTargetID(ctx); err == nil {
		f.Errorf("ReadTargetID with %s: got %q, expected an error", condition, identity)
	}
}

func testMissingTarget(f *fixture) {
	f.expectFailedWrites(f.Context(), f.sink, "a target that was never created")
	f.expectEqual("target exists after writes before its creation", f.target.Exists(), false)

	f.createTarget()
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"))
	f.target.Drop()
	f.expectFailedWrites(f.Context(), f.sink, "a dropped target")
	f.expectEqual("target exists after writes that follow its drop", f.target.Exists(), false)
}

func testUnreachableServer(f *fixture) {
	f.createTarget()
	f.target.Disconnect()
	f.expectFailedWrites(f.Context(), f.sink, "an unreachable server")
	f.expectFailedIdentityRead(f.Context(), "an unreachable server")
}

func testEndedContext(f *fixture) {
	f.createTarget()
	canceledCtx, cancel := context.WithCancel(f.Context())
	cancel()
	expiredCtx, cancel := context.WithDeadline(f.Context(), time.Now().Add(-time.Second))
	defer cancel()
	for condition, ctx := range map[string]context.Context{"a canceled context": canceledCtx, "an expired context": expiredCtx} {
		f.expectFailedWrites(ctx, f.sink, condition)
		f.expectFailedIdentityRead(ctx, condition)
	}
	f.writeItems(f.sink, baseFence+20, newUpsert(formatUUID(1), "stove"))
	f.expectName(formatUUID(1), "stove")
}
