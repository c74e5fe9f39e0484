package testenv

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"indexrelay/tools/devserver"
)

// Start runs indexrelay in an empty directory until the test ends, and prints
// its log if the test fails.
//
// Its environment is env. PUBSUB_EMULATOR_HOST defaults to the shared emulator,
// so that a test that omits it cannot reach Google.
func Start(t testing.TB, env map[string]string, args ...string) *devserver.Process {
	t.Helper()
	return startProcess(t, env, args, "")
}

// Run is like Start, but waits up to a minute for the command to exit.
func Run(t testing.TB, env map[string]string, args ...string) (stdout, stderr string, exitCode int) {
	t.Helper()
	stdoutPath := filepath.Join(t.TempDir(), "stdout")
	process := startProcess(t, env, args, stdoutPath)
	select {
	case <-process.Done():
	case <-time.After(timeout):
		t.Fatalf("indexrelay %s did not exit within %s", strings.Join(args, " "), timeout)
	}
	out, err := os.ReadFile(stdoutPath)
	requireNoError(t, "read standard output", err)
	return string(out), process.Log(), process.Wait()
}

func startProcess(t testing.TB, env map[string]string, args []string, stdoutPath string) *devserver.Process {
	t.Helper()
	binary, err := devserver.BuildIndexrelay()
	requireNoError(t, "build indexrelay", err)

	environment := map[string]string{
		"PUBSUB_EMULATOR_HOST": StartPubSubProxy(t).Addr(),
		"GORACE":               "atexit_sleep_ms=0", // the default delays every exit by a second
	}
	maps.Copy(environment, env)
	process, err := devserver.StartProcess(devserver.ProcessConfig{
		Binary: binary, Args: args, Env: environment,
		Dir: t.TempDir(), Log: filepath.Join(t.TempDir(), "log"), Stdout: stdoutPath,
	})
	requireNoError(t, "start indexrelay", err)

	t.Cleanup(func() {
		process.Kill()
		log := process.Log()
		if strings.Contains(log, "WARNING: DATA RACE") {
			t.Error("the race detector fired in a child process")
		}
		if t.Failed() {
			t.Logf("log of indexrelay %s (pid %d):\n%s", strings.Join(args, " "), process.PID(), log)
		}
	})
	return process
}
