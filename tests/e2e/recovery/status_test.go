package recovery

import (
	"encoding/json/v2"
	"regexp"
	"slices"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Next    string `json:"next"`
}

// listProblems returns the problems that `status` reports for the pipeline and for every sink.
func listProblems(f *Fixture) []problem {
	f.T.Helper()
	type problemList struct {
		Problems []problem `json:"problems"`
	}
	var status struct {
		Problems []problem     `json:"problems"`
		Sinks    []problemList `json:"sinks"`
	}
	Must(f.T, json.Unmarshal([]byte(f.RunLine(0, "status --json")), &status))
	for _, sink := range status.Sinks {
		status.Problems = append(status.Problems, sink.Problems...)
	}
	return status.Problems
}

func waitForProblem(f *Fixture, code string) (found problem) {
	f.T.Helper()
	testenv.WaitUntil(f.T, "the problem "+code, func() bool {
		problems := listProblems(f)
		i := slices.IndexFunc(problems, func(p problem) bool { return p.Code == code })
		if i >= 0 {
			found = problems[i]
		}
		return i >= 0
	})
	return found
}

// waitUntilBehind returns the time that `status` says to replay from, once both workers have stopped writing.
func waitUntilBehind(f *Fixture) time.Time {
	f.T.Helper()
	next := waitForProblem(f, "database_behind").Next
	f.WaitForCondition("SELECT count(*) = 2 FROM relay.sink_lag WHERE last_error LIKE 'the database is behind%'")
	from, err := time.Parse(time.RFC3339, regexp.MustCompile(`\d{4}-\S+Z`).FindString(next))
	Must(f.T, err)
	return from
}

// waitUntilScanned waits until both targets have been scanned under the current lineage, with no loss found.
func waitUntilScanned(f *Fixture) {
	f.T.Helper()
	f.WaitForCondition("SELECT count(*) = 2 FROM relay.targets WHERE lineage = relay.get_lineage() AND NOT scan_pending")
	Equal(f.T, "the database is behind", Query[bool](f.T, f.DB, "SELECT behind FROM relay.installation"), false)
}
