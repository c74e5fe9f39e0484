package maintenance

import (
	"encoding/json/jsontext"
	"fmt"
	"testing"

	. "indexrelay/tests/relaytest"
)

func TestRebuild_PrintsSinkOptionsAsMembersOfEachTarget(t *testing.T) {
	t.Parallel()
	f, _ := startFilledPipeline(t, 1, nil)
	enqueueBodies(f, fmt.Sprintf(`{"product_id":%q,"version":2,"product_name":"tent","description":"","embedding":[1,2,3,4],"second":[1,2]}`, ID(0)))
	withoutOptions := fmt.Sprintf(`{"name":"%s_relay_1","fields":["product_name"]}`, f.Name)
	withOptions := fmt.Sprintf(`{"name":"%s_relay_2","fields":["product_name"],"vector_name":"text","vector_field":"second"}`, f.Name)
	for _, step := range []struct{ command, live, standby string }{
		{"rebuild qdrant --qdrant-vector-name text --qdrant-vector-field second", withOptions, withoutOptions},
		{"sink switch qdrant", withoutOptions, withOptions},
	} {
		members := runJSON[map[string]jsontext.Value](f, 0, step.command)
		Equal(t, "live of "+step.command, canonicalizeJSON(t, members["live"]), canonicalizeJSON(t, jsontext.Value(step.live)))
		Equal(t, "standby of "+step.command, canonicalizeJSON(t, members["standby"]), canonicalizeJSON(t, jsontext.Value(step.standby)))
	}
}

// canonicalizeJSON sorts the members of value, whose order scripts cannot depend on.
func canonicalizeJSON(t *testing.T, value jsontext.Value) string {
	t.Helper()
	Must(t, value.Canonicalize())
	return string(value)
}
