package devserver

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
)

// PubSub is Google's emulator if the Cloud CLI includes it, else the fake pstest.
// Both store topics in memory, so a restart loses them.
var PubSub = Kind{
	name:       "pubsub",
	envName:    "PUBSUB_EMULATOR_HOST",
	formatURL:  func(addr string) string { return addr },
	prepare:    preparePubSub,
	checkReady: checkTCPConnection,
}

func preparePubSub(_ context.Context, inst instance) (launchSpec, error) {
	jar := findEmulatorJar()
	java, err := exec.LookPath("java")
	if jar == "" || err != nil {
		return prepareFake("pstest (Google's emulator needs gcloud's pubsub-emulator component and java)", "pubsub", inst.addr())
	}
	return launchSpec{
		Description: "Google's emulator, " + filepath.Base(jar),
		Command:     []string{java, "-jar", jar, "--host=127.0.0.1", fmt.Sprint("--port=", inst.port)},
		StopSignal:  syscall.SIGKILL, // it has no persistent state, and would wait for open streams
	}, nil
}

// findEmulatorJar searches gcloud's installation directory: running gcloud is slow and may use the network.
func findEmulatorJar() string {
	gcloud, err := exec.LookPath("gcloud")
	if err != nil {
		return ""
	}
	if gcloud, err = filepath.EvalSymlinks(gcloud); err != nil {
		return ""
	}
	jars, _ := filepath.Glob(filepath.Join(filepath.Dir(gcloud), "..", "platform", "pubsub-emulator", "lib", "cloud-pubsub-emulator*.jar"))
	if len(jars) == 0 {
		return ""
	}
	return jars[len(jars)-1]
}
