package devserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// errNoMicromamba means that a package is missing and cannot be installed.
var errNoMicromamba = errors.New("micromamba is not on PATH")

// getCacheDir returns the installation directory that all of a user's stacks share.
func getCacheDir() (string, error) {
	if dir := os.Getenv("STACK_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	if os.Geteuid() == 0 {
		// Root's servers run as the user nobody, which has no access to root's home directory.
		return "/var/cache/indexrelay", nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "indexrelay"), err
}

// installPackage installs a conda-forge package if it is missing, and returns its prefix.
func installPackage(ctx context.Context, progress *Progress, name, version string) (string, error) {
	cache, err := getCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, name+"-"+version)
	// The marker is written last, so that an interrupted installation is repeated.
	marker := filepath.Join(prefix, ".installed")
	if fileExists(marker) {
		return prefix, nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return "", errNoMicromamba
	}

	defer progress.Step(fmt.Sprintf("installing %s %s in %s", name, version, cache))()
	// One lock for all packages, since micromamba's downloads share a cache.
	unlock, err := lockFile(filepath.Join(cache, "lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	if fileExists(marker) {
		return prefix, nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	_, err = runCommand(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", name+"="+version)
	if err != nil {
		return "", err
	}
	return prefix, os.WriteFile(marker, nil, 0o644)
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
