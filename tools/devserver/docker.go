package devserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

var errNoDocker = errors.New("no Docker engine is running")

// container describes a server's image. Its data is stored in the container, which
// persists across Stop and Start and is removed by Down.
type container struct {
	image string
	port  int // inside the container
	env   []string
	args  []string
}

// create creates the container without starting it, or returns errNoDocker.
func (c container) create(ctx context.Context, inst instance) (launchSpec, error) {
	if !isDockerRunning(ctx) {
		return launchSpec{}, errNoDocker
	}
	defer inst.progress.Step("fetching " + c.image)()
	name := filepath.Base(inst.dataDir)
	args := []string{"create", "--name", name, "--shm-size=256m", "--publish", fmt.Sprintf("%s:%d", inst.addr(), c.port)}
	args = append(args, repeatFlag("--env", c.env)...)
	args = append(append(args, c.image), c.args...)
	_, err := runDocker(ctx, args...)
	return launchSpec{Description: c.image + " in Docker", Container: name}, err
}

// createAsCondaFallback calls create for a server that micromamba would otherwise install.
func (c container) createAsCondaFallback(ctx context.Context, inst instance) (launchSpec, error) {
	spec, err := c.create(ctx, inst)
	if errors.Is(err, errNoDocker) {
		err = fmt.Errorf("%w and %w: install either", errNoMicromamba, err)
	}
	return spec, err
}

func isDockerRunning(ctx context.Context) bool {
	if os.Getenv("STACK_DOCKER") == "off" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
	defer cancel()
	_, err := runDocker(ctx, "info")
	return err == nil
}

// getContainerPID returns the pid of the container's main process, or 0 if it is not running.
func getContainerPID(name string) int {
	out, _ := runDocker(context.Background(), "inspect", "--format={{.State.Pid}}", name)
	pid, _ := strconv.Atoi(out)
	return pid
}

func runDocker(ctx context.Context, args ...string) (string, error) {
	return runCommand(ctx, "docker", args...)
}
