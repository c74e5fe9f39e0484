package testenv

import (
	"fmt"
	"os"
	"testing"

	"indexrelay/tools/devserver"
)

// SkipAndReport skips a test and calls ReportNotRun, because go test reports skips only with -v.
func SkipAndReport(t testing.TB, reason string) {
	t.Helper()
	ReportNotRun(t, reason)
	t.SkipNow()
}

// ReportNotRun appends a test, or a part of one, to the file NOT_RUN_LIST, which `make test` prints at its end.
func ReportNotRun(t testing.TB, reason string) {
	t.Helper()
	t.Log("NOT RUN:", reason)
	path := os.Getenv("NOT_RUN_LIST")
	if path == "" {
		return
	}
	list, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	requireNoError(t, "list a skipped test", err)
	defer list.Close()
	_, err = fmt.Fprintf(list, "NOT RUN: %s: %s\n", t.Name(), reason)
	requireNoError(t, "list a skipped test", err)
}

// FindPromtool returns the path of promtool, or skips the test if it is unavailable.
func FindPromtool(t testing.TB) string {
	t.Helper()
	path, err := devserver.InstallPromtool(t.Context())
	if err != nil {
		SkipAndReport(t, err.Error())
	}
	return path
}
