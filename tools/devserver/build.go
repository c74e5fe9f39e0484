package devserver

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
)

// BuildIndexrelay builds cmd/indexrelay once per process and returns the binary's path.
// The race detector is enabled if it is enabled in this process.
func BuildIndexrelay() (string, error) { return buildIndexrelay() }

// BuildOTLPReceiver builds the OpenTelemetry Collector's receiver and returns the binary's path.
func BuildOTLPReceiver() (string, error) { return buildCommand("tests/otlpreceiver", false) }

var (
	buildIndexrelay = sync.OnceValues(func() (string, error) { return buildCommand("cmd/indexrelay", isRaceEnabled()) })
	buildDevstack   = sync.OnceValues(func() (string, error) { return buildCommand("tools/devstack", false) })
)

// FindSharedDir returns the state directory of the stack that `make up` runs:
// .stack in the module that contains the working directory.
func FindSharedDir() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, ".stack"), nil
		}
	}
	return "", errors.New("no go.mod in the working directory or its parents: run this inside the repository")
}

// buildCommand compiles the command in dir to a fixed path, so that Go relinks it only after a change.
func buildCommand(dir string, race bool) (string, error) {
	name := filepath.Base(dir)
	stackDir, err := FindSharedDir()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(stackDir, "bin", name)
	args := []string{"build", "-buildvcs=false"}
	if race {
		binary = filepath.Join(stackDir, "bin", "race", name)
		args = append(args, "-race")
	}
	// Test packages run as separate processes that write the same binary.
	unlock, err := lockFile(binary + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()

	cmd := exec.Command("go", append(args, "-o", binary)...)
	cmd.Dir = filepath.Join(filepath.Dir(stackDir), dir)
	_, err = captureOutput(cmd)
	return binary, err
}

func isRaceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// serveSubcommand is the devstack command that runs a fake server.
const serveSubcommand = "serve"

// prepareFake returns the launchSpec of one of the fake servers in tools/devstack.
func prepareFake(description string, args ...string) (launchSpec, error) {
	binary, err := buildDevstack()
	if err != nil {
		return launchSpec{}, err
	}
	return launchSpec{
		Description: "fake: " + description,
		Command:     append([]string{binary, serveSubcommand}, args...),
		StopSignal:  syscall.SIGTERM,
	}, nil
}
