package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// parseBinaries returns one contender for each NAME=PATH value of --binary.
func parseBinaries(values []string) ([]contender, error) {
	var contenders []contender
	usedNames := []string{relayName, ceilingName, bentoName, bentoSpliceName}
	for _, value := range values {
		name, path, _ := strings.Cut(value, "=")
		if name == "" || path == "" {
			return nil, fmt.Errorf("--binary=%s is invalid: expected NAME=PATH", value)
		}
		if slices.Contains(usedNames, name) {
			return nil, fmt.Errorf("--binary=%s is invalid: another contender is named %q", value, name)
		}
		// The processes run in the trial's temporary directory, so path must be absolute.
		path, err := filepath.Abs(path)
		if err == nil {
			_, err = exec.LookPath(path)
		}
		if err != nil {
			return nil, fmt.Errorf("--binary=%s is invalid: %w", value, err)
		}
		usedNames = append(usedNames, name)
		contenders = append(contenders, contender{name: name, hasOutbox: true, start: func(ctx context.Context, t *trial) error {
			t.binary = path
			return relay.start(ctx, t)
		}})
	}
	return contenders, nil
}
