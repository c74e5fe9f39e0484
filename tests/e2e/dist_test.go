//go:build dist

package e2e

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"indexrelay/internal/buildinfo"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// `make distcheck` runs this on the archive that `make dist` built for this platform.
func TestUnpackedArchive_RunsPipeline(t *testing.T) {
	archives, err := filepath.Glob(fmt.Sprintf("../../dist/indexrelay-*-%s-%s.tar.gz", runtime.GOOS, runtime.GOARCH))
	Must(t, err)
	if len(archives) != 1 {
		t.Fatalf("dist/ has %d archives for this platform: run make dist", len(archives))
	}
	name := strings.TrimSuffix(filepath.Base(archives[0]), ".tar.gz")
	readFile := func(path string) []byte {
		content, err := os.ReadFile(path)
		Must(t, err)
		return content
	}
	checksum := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(readFile(archives[0])), name)
	Equal(t, "SHA256SUMS lists it", strings.Contains(string(readFile("../../dist/SHA256SUMS")), checksum), true)

	unpackDirectory := t.TempDir()
	Must(t, exec.Command("tar", "-xzf", archives[0], "-C", unpackDirectory).Run())
	dir := filepath.Join(unpackDirectory, name)
	for _, file := range []string{"LICENSE", "THIRD_PARTY_LICENSES", "docs/monitoring.md", "deploy/prometheus/alerts.yml"} {
		Equal(t, file+" has content", len(readFile(filepath.Join(dir, file))) > 0, true)
	}
	binary := filepath.Join(dir, "indexrelay")
	if runtime.GOOS == "linux" {
		executable, err := elf.Open(binary)
		Must(t, err)
		defer executable.Close()
		Equal(t, "the binary is static", executable.Section(".interp") == nil, true)
	}
	var build buildinfo.Info
	printed, err := exec.Command(binary, "version", "--json").Output()
	Must(t, err)
	Must(t, json.Unmarshal(printed, &build))
	Equal(t, "its version and platform", "indexrelay-"+build.Version+"-"+strings.ReplaceAll(build.Platform, "/", "-"), name)

	f := New(t)
	Exec(t, f.DB, "DROP SCHEMA relay CASCADE") // the binary must embed its migrations
	relay, err := devserver.StartProcess(devserver.ProcessConfig{
		Binary: binary, Args: []string{"run"}, Dir: dir, Log: filepath.Join(unpackDirectory, "log"),
		Env: f.WithEnv(Env{"PUBSUB_EMULATOR_HOST": testenv.PubSubHost(t)}),
	})
	Must(t, err)
	defer func() { relay.Kill(); t.Log(relay.Log()) }()
	testenv.WaitUntil(t, "the relay receives", func() bool { return strings.Contains(relay.Log(), "receiving") })
	f.Publish(Upsert(1, 2, "lamp"), Upsert(1, 1, "older"), Upsert(2, 1, "chair"), Delete(2, 2))
	f.WaitForDrain()
	f.ExpectName(1, "lamp")
	f.ExpectName(2, Absent)
}
