package sinktest

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"indexrelay/workers"
)

func testTargetID(f *fixture) {
	f.expectEqual("identity before creation", f.readTargetID(f.sink), "")
	f.expectEqual("target exists after ReadTargetID", f.target.Exists(), false)

	identity := f.createTarget()
	f.expectEqual("target exists after creation", f.target.Exists(), true)
	f.expectEqual("identity is empty after creation", identity == "", false)
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"))
	f.expectEqual("identity after a write", f.readTargetID(f.sink), identity)
	f.expectEqual("identity that another sink reads", f.readTargetID(f.openSink()), identity)

	f.target.Drop()
	f.expectEqual("identity after a drop", f.readTargetID(f.sink), "")
	if newIdentity := f.createTarget(); newIdentity == "" || newIdentity == identity {
		f.Errorf("identity after re-creation: got %q, expected a value other than \"\" and %q", newIdentity, identity)
	}
	f.expectAbsent(formatUUID(1))
}

func testConcurrentCreation(f *fixture) {
	sinks := []workers.Sink{f.sink, f.openSink(), f.openSink(), f.openSink()}
	identities, errs := make([]string, len(sinks)), make([]error, len(sinks))
	var group sync.WaitGroup
	for i, sink := range sinks {
		group.Go(func() {
			if errs[i] = sink.CreateInitialTarget(f.Context()); errs[i] == nil {
				identities[i], errs[i] = sink.ReadTargetID(f.Context())
			}
		})
	}
	group.Wait()
	f.requireNoError("concurrent CreateInitialTarget", errors.Join(errs...))
	if identities[0] == "" || len(slices.Compact(slices.Clone(identities))) != 1 {
		f.Fatalf("identities: got %q, expected one non-empty value", identities)
	}
	for i, sink := range sinks {
		f.writeItems(sink, baseFence, newUpsert(formatUUID(i), "tent"))
	}

	f.expectEqual("identity after a late CreateInitialTarget", f.createTarget(), identities[0])
	for i := range sinks {
		f.expectName(formatUUID(i), "tent")
	}
}

func testAdoption(f *fixture) {
	f.createTarget()
	f.requireNoError("CheckAdoption of an empty target", f.sink.CheckAdoption(f.Context()))
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"), newUpsert("sku-2", "stove"))
	f.requireNoError("CheckAdoption of the sink's own items", f.sink.CheckAdoption(f.Context()))
}

func testRebuild(f *fixture) {
	rebuilder := f.sink.Capabilities().Rebuilder
	if !f.hasCapability("Rebuilder", rebuilder) {
		return
	}
	expectResolved := func(label string, sink workers.Sink, expected string) {
		f.Helper()
		concrete, err := sink.Capabilities().Rebuilder.ResolveAlias(f.Context())
		f.requireNoError("ResolveAlias", err)
		f.expectEqual(label, concrete, expected)
	}
	oldSpec, newSpec := f.sink.Spec(), f.sink.Spec()
	oldSpec.Concrete, newSpec.Concrete = workers.FormatConcreteName(oldSpec.Target, 7), workers.FormatConcreteName(newSpec.Target, 8)
	oldSink, newSink := rebuilder.OpenTarget(oldSpec), rebuilder.OpenTarget(newSpec)
	f.expectEqual("Definition under equal settings", f.openSink().Capabilities().Rebuilder.Definition(), rebuilder.Definition())
	f.expectEqual("FormatAliasRequest contains the alias", strings.Contains(oldSink.Capabilities().Rebuilder.FormatAliasRequest("storefront"), "storefront"), true)

	expectResolved("alias before creation", f.sink, "")
	f.requireNoError("CreateInitialTargetAs", rebuilder.CreateInitialTargetAs(f.Context(), oldSpec.Concrete))
	expectResolved("alias after creation", f.sink, oldSpec.Concrete)
	expectResolved("concrete name", oldSink, oldSpec.Concrete)
	oldIdentity := f.readTargetID(f.sink)
	f.expectEqual("identity under the concrete name", f.readTargetID(oldSink), oldIdentity)
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "old"), newUpsert(formatUUID(2), "old"))

	f.requireNoError("CreateTarget", rebuilder.CreateTarget(f.Context(), newSpec.Concrete, oldSpec))
	newIdentity := f.readTargetID(newSink)
	f.expectEqual("new target has its own identity", newIdentity != "" && newIdentity != oldIdentity, true)
	f.writeItems(newSink, baseFence+1, newUpsert(formatUUID(1), "new"))
	expectResolved("alias before the switch", f.sink, oldSpec.Concrete)
	f.expectName(formatUUID(1), "old")

	for range 2 { // an interrupted rebuild repeats a step
		f.requireNoError("SetAlias", rebuilder.SetAlias(f.Context(), newSpec.Concrete))
		expectResolved("alias after the switch", f.sink, newSpec.Concrete)
	}
	f.expectEqual("identity after the switch", f.readTargetID(f.sink), newIdentity)
	f.expectAbsent(formatUUID(2))
	expectResolved("old target after the switch", oldSink, oldSpec.Concrete)

	for range 2 {
		f.requireNoError("DropTarget", rebuilder.DropTarget(f.Context(), oldSpec.Concrete))
	}
	f.expectFailedWrites(f.Context(), oldSink, "a dropped concrete target")
	expectResolved("dropped target", oldSink, "")
	f.expectName(formatUUID(1), "new")
}

func testMetadata(f *fixture) {
	store := f.sink.Capabilities().Metadata
	if !f.hasCapability("Metadata", store) {
		return
	}
	identity := f.createTarget()
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"))
	const quoted = `{"owner": "größe"}`
	for _, step := range []struct{ changes, expected map[string]string }{
		{map[string]string{"first": "1", "second": quoted}, map[string]string{"first": "1", "second": quoted}},
		{map[string]string{"first": "2", "third": "3"}, map[string]string{"first": "2", "second": quoted, "third": "3"}},
		{map[string]string{"second": "", "absent": ""}, map[string]string{"first": "2", "third": "3"}},
	} {
		f.requireNoError("UpdateMetadata", store.UpdateMetadata(f.Context(), step.changes))
		metadata, err := f.openSink().Capabilities().Metadata.ReadMetadata(f.Context())
		f.requireNoError("ReadMetadata", err)
		for _, key := range []string{"first", "second", "third", "absent"} {
			expected, isExpected := step.expected[key]
			if actual, found := metadata.Values[key]; actual != expected || found != isExpected {
				f.Errorf("key %q after the update %q: got %q (found: %t), expected %q", key, step.changes, actual, found, expected)
			}
		}
	}
	f.expectEqual("identity after the updates", f.readTargetID(f.sink), identity)
	f.expectName(formatUUID(1), "tent")
}

func testSampleFences(f *fixture) {
	store := f.sink.Capabilities().Metadata
	if !f.hasCapability("Metadata", store) {
		return
	}
	sampleFences := func() []int64 {
		fences, err := store.SampleFences(f.Context())
		f.requireNoError("SampleFences", err)
		return fences
	}
	f.createTarget()
	f.expectEqual("fence count of an empty target", len(sampleFences()), 0)
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"))
	var fences []int64
	f.retryUntil("a sample with the written item", func() bool { // a sample may omit the latest writes
		fences = sampleFences()
		return len(fences) > 0
	})
	f.expectEqual("sampled fence", fences[0], baseFence)
}

func testAssignIdentity(f *fixture) {
	assigner := f.sink.Capabilities().IdentityAssigner
	if !f.hasCapability("IdentityAssigner", assigner) {
		return
	}
	identity := f.createTarget()
	assigned, err := assigner.AssignIdentity(f.Context())
	f.requireNoError("AssignIdentity", err)
	f.expectEqual("assigned", assigned, false)
	f.expectEqual("identity", f.readTargetID(f.sink), identity)
}

func testReplacer(f *fixture) {
	replacer := f.sink.Capabilities().Replacer
	if !f.hasCapability("Replacer", replacer) {
		return
	}
	identity := f.createTarget()
	f.writeItems(f.sink, baseFence, newUpsert(formatUUID(1), "tent"))
	replaced, err := replacer.ReplaceProvisionalTarget(f.Context())
	f.requireNoError("ReplaceProvisionalTarget", err)
	f.expectEqual("replaced", replaced, false)
	f.expectEqual("identity", f.readTargetID(f.sink), identity)
	f.expectName(formatUUID(1), "tent")
}
