package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// readCPUTime returns the CPU time of pids and of their exited children.
func readCPUTime(pids ...int) (total time.Duration) {
	// In proc_pid_stat(5), counted after the command name: utime, stime, cutime and cstime.
	const first, last, tick = 11, 14, 10 * time.Millisecond
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			continue // it has just exited, and its time is included in its parent's
		}
		for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[first : last+1] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// readPeakMemory returns the peak resident set size of a running process, in MB.
func readPeakMemory(pid int) (float64, error) {
	kB, err := strconv.ParseFloat(strings.TrimSuffix(readProcField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"), " kB"), 64)
	if err != nil {
		return 0, fmt.Errorf("read the peak memory of process %d: %w", pid, err)
	}
	return kB * 1024 / 1e6, nil
}

// readProcField returns the value of a "name: value" line, or "".
func readProcField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
