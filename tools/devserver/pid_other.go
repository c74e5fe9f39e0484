//go:build !linux

package devserver

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// setParentDeathSignal does nothing: only Linux has a parent-death signal.
func setParentDeathSignal(*syscall.SysProcAttr) {}

func readProcess(pid int) (processInfo, bool) {
	if table := runPS("-p", strconv.Itoa(pid)); len(table) == 1 {
		return table[0], true
	}
	return processInfo{}, false
}

func readProcesses() []processInfo { return runPS("-A") }

func runPS(selection ...string) []processInfo {
	// ps exits with an error when no process matches, which yields an empty table.
	out, _ := exec.Command("ps", append(selection, "-o", "pid=,ppid=,stat=,lstart=")...).Output()
	var table []processInfo
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		if len(fields) < 4 || strings.HasPrefix(fields[2], "Z") {
			continue
		}
		pid, _ := strconv.Atoi(fields[0])
		parent, _ := strconv.Atoi(fields[1])
		table = append(table, processInfo{id: processID{PID: pid, Started: strings.Join(fields[3:], " ")}, parent: parent})
	}
	return table
}
