package devserver

import (
	"path/filepath"
	"syscall"
	"testing"
)

func startShell(t *testing.T, script string) *Process {
	t.Helper()
	p, err := StartProcess(ProcessConfig{
		Binary: "sh", Args: []string{"-c", script}, Env: map[string]string{"GIVEN": "yes"}, Log: filepath.Join(t.TempDir(), "log"),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func TestStartProcess_DoesNotInheritEnvironment(t *testing.T) {
	t.Setenv("INHERITED", "yes")
	p := startShell(t, `echo "$GIVEN,$INHERITED"; exit 3`)
	if code := p.Wait(); code != 3 || p.Log() != "yes,\n" {
		t.Errorf("exit code %d, log %q", code, p.Log())
	}
}

func TestProcessID_ReusedPIDIsNotSignaled(t *testing.T) {
	p := startShell(t, "exec sleep 60")
	processID{PID: p.PID(), Started: "at another time"}.sendSignal(syscall.SIGKILL)
	getProcessID(p.PID()).sendSignal(syscall.SIGTERM)
	p.Wait()
	if got := p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGTERM {
		t.Errorf("terminated by %v, expected SIGTERM", got)
	}
}
