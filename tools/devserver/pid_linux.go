package devserver

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

func setParentDeathSignal(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

func readProcess(pid int) (processInfo, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return processInfo{}, false
	}
	// Field indexes in proc_pid_stat(5), counted after the command name, which may contain spaces.
	const state, parent, threads, started = 0, 1, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	// A zombie keeps its ports and file locks until its last thread has exited.
	if len(fields) <= started || fields[state] == "Z" && fields[threads] == "1" {
		return processInfo{}, false
	}
	ppid, err := strconv.Atoi(fields[parent])
	return processInfo{id: processID{PID: pid, Started: fields[started]}, parent: ppid}, err == nil
}

func readProcesses() []processInfo {
	entries, _ := os.ReadDir("/proc")
	var table []processInfo
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if info, ok := readProcess(pid); ok {
				table = append(table, info)
			}
		}
	}
	return table
}
