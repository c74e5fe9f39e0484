package devserver

import (
	"context"
	"slices"
	"syscall"
)

// processID identifies a process uniquely. A pid alone does not, because it may be
// reused by another process before `make down` runs.
type processID struct {
	PID     int
	Started string
}

// processInfo is a row of the system's process table.
type processInfo struct {
	id     processID
	parent int
}

// getProcessID returns the ID of the live process with pid, or the zero processID.
func getProcessID(pid int) processID {
	info, _ := readProcess(pid)
	return info.id
}

func (p processID) isAlive() bool { return p.PID > 0 && getProcessID(p.PID) == p }

func (p processID) sendSignal(sig syscall.Signal) {
	if p.isAlive() {
		_ = syscall.Kill(p.PID, sig) // callers verify the effect by waiting for it
	}
}

// listProcessTree returns p and its descendants. A process group is insufficient, because
// each Postgres backend starts its own.
func (p processID) listProcessTree() []processID {
	if !p.isAlive() {
		return nil
	}
	table := readProcesses()
	tree := []processID{p}
	for i := 0; i < len(tree); i++ {
		for _, info := range table {
			if info.parent == tree[i].PID {
				tree = append(tree, info.id)
			}
		}
	}
	return tree
}

func waitForExit(ctx context.Context, processes []processID) error {
	return pollUntil(ctx, stopTimeout, func() bool { return !slices.ContainsFunc(processes, processID.isAlive) })
}
