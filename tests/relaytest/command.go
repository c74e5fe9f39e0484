package relaytest

import (
	"encoding/json"
	"strings"
	"testing"
)

// RunExpecting ends the test unless the command exits with expectedCode.
func (f *Fixture) RunExpecting(expectedCode int, args ...string) (stdout, stderr string) {
	f.T.Helper()
	stdout, stderr, code := f.Run(args...)
	if code != expectedCode {
		f.T.Fatalf("%v: exit code %d, expected %d\n%s%s", args, code, expectedCode, stdout, stderr)
	}
	return stdout, stderr
}

// RunForOutput is RunExpecting, and returns standard output followed by standard error.
func (f *Fixture) RunForOutput(expectedCode int, args ...string) string {
	f.T.Helper()
	stdout, stderr := f.RunExpecting(expectedCode, args...)
	return stdout + stderr
}

// RunJSON is RunExpecting with --json, and returns the decoded standard output.
func (f *Fixture) RunJSON[Result any](expectedCode int, args ...string) (result Result) {
	f.T.Helper()
	stdout, _ := f.RunExpecting(expectedCode, append(args, "--json")...)
	Must(f.T, json.Unmarshal([]byte(stdout), &result))
	return result
}

// RunLine is RunExpecting for arguments separated by spaces. The command must print each of
// substrings. It returns the standard output.
func (f *Fixture) RunLine(expectedCode int, commandLine string, substrings ...string) string {
	f.T.Helper()
	stdout, stderr := f.RunExpecting(expectedCode, strings.Fields(commandLine)...)
	AssertContains(f.T, stdout+stderr, substrings...)
	return stdout
}

// AssertContains fails the test unless text contains each of substrings.
func AssertContains(t testing.TB, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("%q is missing from:\n%s", substring, text)
		}
	}
}
