package devserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const prometheusVersion = "2.34.0"

// InstallPrometheus installs the server if it is missing, and returns its path.
func InstallPrometheus(ctx context.Context) (string, error) {
	prefix, err := installPackage(ctx, NewProgress(nil), "prometheus", prometheusVersion)
	return filepath.Join(prefix, "bin", "prometheus"), err
}

// InstallPromtool returns the path of promtool, which conda-forge's package lacks. Unless one is on PATH,
// it is extracted from Debian's package, whose installation would need root and start a server.
func InstallPromtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	cache, err := getCacheDir()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(cache, "promtool")
	unlock, err := lockFile(binary + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if fileExists(binary) {
		return binary, nil
	}
	tempDir, err := os.MkdirTemp(cache, "promtool-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(tempDir)
	unpack := exec.CommandContext(ctx, "sh", "-c", "apt-get download prometheus && dpkg-deb --extract prometheus_*.deb .")
	unpack.Dir = tempDir
	if _, err := captureOutput(unpack); err != nil {
		return "", fmt.Errorf("put promtool on PATH (it comes with Prometheus), or on Debian run apt-get update: %w", err)
	}
	return binary, os.Rename(filepath.Join(tempDir, "usr", "bin", "promtool"), binary)
}
