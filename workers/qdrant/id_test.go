package qdrant_test

import (
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/workers/qdrant"
)

// Stored points have these ids. The derived ones are from Python's uuid.uuid5(uuid.NAMESPACE_URL, productID).
func TestComputePointID(t *testing.T) {
	t.Parallel()
	for productID, expected := range map[string]struct {
		id      string
		derived bool
	}{
		"sku-1":                      {"4997c622-f939-5808-903d-2bf6c88a0679", true},
		"42":                         {"5c2b23de-4bad-58ee-a4b3-f22f3b9cfd7d", true},
		"Zelt/größe 2":               {"8725ad79-f0d3-5b70-b743-3b618213e3db", true},
		"https://example.com/p?id=7": {"72b57a6e-86e3-57b3-a10a-6824b33bf257", true},
		strings.Repeat("x", 300):     {"458bdf5e-edc1-5563-9c58-3b789b486616", true},

		"aaaaaaaa-0000-4000-8000-000000000001":          {"aaaaaaaa-0000-4000-8000-000000000001", false},
		"URN:UUID:AAAAAAAA-0000-4000-8000-000000000001": {"aaaaaaaa-0000-4000-8000-000000000001", false},
	} {
		id, derived := qdrant.ComputePointID(productID)
		Equal(t, "point id of "+productID, id, expected.id)
		Equal(t, "derived for "+productID, derived, expected.derived)
	}
}
