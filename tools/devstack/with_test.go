package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"indexrelay/tools/devserver"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hideRealServers makes devserver fall back to the fakes of Qdrant and Pub/Sub.
func hideRealServers(t *testing.T) {
	t.Setenv("STACK_DOCKER", "off")
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		_, qdrantErr := os.Stat(filepath.Join(dir, "qdrant"))
		_, gcloudErr := os.Stat(filepath.Join(dir, "gcloud"))
		return qdrantErr == nil || gcloudErr == nil
	})
	t.Setenv("PATH", strings.Join(dirs, string(os.PathListSeparator)))
}

func TestWith_FakeReport(t *testing.T) {
	hideRealServers(t)
	for name, c := range map[string]struct {
		kind     devserver.Kind
		wasUp    bool
		exitCode int
		expected []string
	}{
		"Qdrant":           {devserver.Qdrant, false, 0, []string{"Qdrant was a fake", "qdrant binary on PATH", "started for this run"}},
		"CommandFails":     {devserver.Qdrant, false, 1, []string{"Qdrant was a fake"}},
		"ServersAlreadyUp": {devserver.Qdrant, true, 0, []string{"Qdrant was a fake", "already up"}},
		"PubSub":           {devserver.PubSub, false, 0, []string{"Pub/Sub was a fake", "pubsub-emulator"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, kinds := t.TempDir(), []devserver.Kind{c.kind}
			t.Cleanup(func() { requireNoError(t, devserver.Open(dir).Down(context.Background())) })
			if c.wasUp {
				_, err := devserver.Up(t.Context(), devserver.Config{Dir: dir, Servers: kinds})
				requireNoError(t, err)
			}
			command := withCommand{FakeReport: filepath.Join(dir, "fakes"), Command: []string{"/bin/sh", "-c", fmt.Sprint("exit ", c.exitCode)}}
			if err := command.runWithServers(t.Context(), dir, kinds); (err != nil) != (c.exitCode != 0) {
				t.Errorf("got error %v for exit code %d", err, c.exitCode)
			}
			report, err := os.ReadFile(command.FakeReport)
			requireNoError(t, err)
			for _, expected := range c.expected {
				if !strings.Contains(string(report), expected) {
					t.Errorf("report %q lacks %q", report, expected)
				}
			}
			if warningCount := strings.Count(string(report), "WARNING"); warningCount != 1 {
				t.Errorf("report %q has %d warnings, expected 1", report, warningCount)
			}
		})
	}
}

func TestFormatFakeReport_IsEmptyForRealQdrant(t *testing.T) {
	for _, launch := range []string{`{"Command": ["/usr/bin/qdrant"]}`, `{"Container": "indexrelay-qdrant"}`} {
		dir := t.TempDir()
		requireNoError(t, os.WriteFile(filepath.Join(dir, "qdrant.server.json"), []byte(`{"Launch": `+launch+`}`), 0o644))
		if report := formatFakeReport(devserver.Open(dir), true); report != "" {
			t.Errorf("launch %s: got report %q, expected none", launch, report)
		}
	}
}

// The stub replaces devstack, so that the recipe runs without servers or tests.
func TestMakeTest_PrintsFakeReportLast(t *testing.T) {
	makefile, err := filepath.Abs("../../Makefile")
	requireNoError(t, err)
	for _, exitCode := range []int{0, 1} {
		dir := t.TempDir()
		stub := fmt.Sprintf(`echo warning >"${2#--fake-report=}"; echo skipped >>"$NOT_RUN_LIST"; echo results; exit %d`, exitCode)
		requireNoError(t, os.Mkdir(filepath.Join(dir, ".stack"), 0o755))
		requireNoError(t, os.WriteFile(filepath.Join(dir, "stub"), []byte("#!/bin/sh\n"+stub+"\n"), 0o755))
		cmd := exec.CommandContext(t.Context(), "make", "--file="+makefile, "--old-file=stub", "DEVSTACK=./stub", "test")
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")} // no MAKEFLAGS from an enclosing make
		stdout, err := cmd.Output()
		if expected := "results\nskipped\nwarning\n"; string(stdout) != expected || (err != nil) != (exitCode != 0) {
			t.Errorf("exit code %d: got %q and error %v, expected %q", exitCode, stdout, err, expected)
		}
		// .ci/run fails on any unexpected line in this file.
		if notRun, err := os.ReadFile(filepath.Join(dir, ".stack", "not-run")); string(notRun) != "skipped\n" {
			t.Errorf(".stack/not-run: got %q and error %v, expected only the skipped test", notRun, err)
		}
	}
}
