// Package sinktest is the conformance suite for workers.Sink and its optional interfaces. A sink's
// own test implements Target for its server, and calls Run.
package sinktest

import (
	"testing"

	"indexrelay/outbox"
	"indexrelay/workers"
)

// VectorSize is the number of dimensions of the suite's embeddings.
const VectorSize = 4

// ListFields returns the event fields that a sink under test must write. Their values are strings.
func ListFields() []string { return []string{"description", "product_name"} }

// Target is one uniquely named index or collection. Its methods other than OpenSink access the server
// directly, so that no result depends only on the sink under test. They fail the test on an error.
type Target interface {
	// OpenSink returns a new sink that writes ListFields to the target. If it needs embeddings, they
	// have VectorSize dimensions and it stores them unchanged. The suite closes it.
	OpenSink() workers.Sink
	// Exists reports whether the server has an index or collection whose name starts with the target's.
	Exists() bool
	// Drop removes all of those, as an operator would.
	Drop()
	// ReadFields returns the stored values of ListFields for a product, or nil if it is absent.
	ReadFields(productID string) map[string]string
	// Disconnect makes the server unreachable for the target's sinks.
	Disconnect()
	// NewInvalidItem returns an upsert that the target can never store. Its document contains text.
	NewInvalidItem(productID, text string) outbox.Item
}

// Run runs the suite in parallel subtests. Each calls newTarget for a target that does not exist
// yet. The subtests of a capability that the sink does not declare only log that fact.
func Run(t *testing.T, newTarget func(*testing.T) Target) {
	for name, test := range map[string]func(*fixture){
		"ReadTargetID_ChangesOnlyWithTarget":       testTargetID,
		"CreateInitialTarget_Concurrent":           testConcurrentCreation,
		"CheckAdoption_AcceptsOwnItems":            testAdoption,
		"WriteItems_IsIdempotent":                  testIdempotentWrite,
		"WriteItems_UpsertRespectsFence":           testUpsertFence,
		"WriteItems_DeleteRespectsFence":           testDeleteFence,
		"WriteItems_ReplacesWholeItem":             testWholeReplacement,
		"WriteItems_DeletesAbsentItem":             testAbsentDelete,
		"WriteItems_NonUUIDProductIDs":             testNonUUIDProductIDs,
		"WriteItems_DoesNotRetainItems":            testItemRetention,
		"WriteItems_InvalidItemFailsAlone":         testInvalidItem,
		"WriteItems_MissingTargetIsNotCreated":     testMissingTarget,
		"WriteItems_UnreachableServerIsRetryable":  testUnreachableServer,
		"WriteItems_EndedContextIsRetryable":       testEndedContext,
		"Inspector_CompareItems":                   testCompareItems,
		"Inspector_ScanEntries":                    testScanEntries,
		"Inspector_RemoveEntriesRespectsFence":     testRemoveEntries,
		"Exporter_RoundTrip":                       testExportEntries,
		"Rebuilder_CreatesSwitchesAndDropsTargets": testRebuild,
		"MetadataStore_UpdateKeepsOtherKeys":       testMetadata,
		"MetadataStore_SampleFences":               testSampleFences,
		"IdentityAssigner_KeepsExistingIdentity":   testAssignIdentity,
		"Replacer_KeepsTargetThatFitsItems":        testReplacer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{T: t, target: newTarget(t)}
			f.sink = f.openSink()
			test(f)
		})
	}
}
