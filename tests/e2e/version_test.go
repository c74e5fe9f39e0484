package e2e

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"indexrelay/internal/buildinfo"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestVersion_NeedsNoSettings(t *testing.T) {
	t.Parallel()
	text, _, code := testenv.Run(t, nil, "version")
	Equal(t, "exit code", code, 0)
	Equal(t, text, strings.HasPrefix(text, "indexrelay dev ("), true)

	text, _, _ = testenv.Run(t, nil, "version", "--json")
	var build buildinfo.Info
	Must(t, json.Unmarshal([]byte(text), &build))
	Equal(t, "--json", build, buildinfo.Info{Version: "dev", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH})
}
