package devserver

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Tool is a program from conda-forge.
type Tool struct{ pkg, version, program string }

// The programs that read the deployment files.
var (
	Kubectl = Tool{"kubernetes-client", kubernetesVersion, "kubectl"}
	Helm    = Tool{"kubernetes-helm", "4.2.0", "helm"}
	Compose = Tool{"docker-compose", "5.5.1", "docker-compose"}
	Bicep   = Tool{"bicep", "0.29.47", "bicep"}
)

// Run installs the tool if it is missing, runs it and returns its output. The tool gets HOME=home and
// none of the user's environment, so it cannot find the user's cluster, cloud account or Docker engine.
func (t Tool) Run(ctx context.Context, home string, args ...string) (stdout, stderr string, err error) {
	prefix, err := installPackage(ctx, NewProgress(nil), t.pkg, t.version)
	if err != nil {
		return "", "", fmt.Errorf("install %s: %w", t.pkg, err)
	}
	cmd := exec.CommandContext(ctx, filepath.Join(prefix, "bin", t.program), args...)
	cmd.Env = []string{
		"HOME=" + home,
		"DOCKER_HOST=unix://" + filepath.Join(home, "no-engine"),
		// conda-forge's Bicep is built for an older .NET than the one that it installs.
		"CONDA_PREFIX=" + prefix, "DOTNET_ROOT=" + filepath.Join(prefix, "lib", "dotnet"),
		"DOTNET_ROLL_FORWARD=Major", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
	}
	var out, errOut strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}
