package console_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

var listenAddrPattern = regexp.MustCompile(`"addr":"([^"]+)"`)

// startConsole runs `indexrelay console` on a free port and returns its URL.
func startConsole(fixture *Fixture) string {
	fixture.T.Helper()
	process := testenv.Start(fixture.T, fixture.WithEnv(Env{"CONSOLE_ADDR": "127.0.0.1:0"}), "console")
	testenv.WaitUntil(fixture.T, "the console listens", func() bool { return listenAddrPattern.MatchString(process.Log()) })
	return "http://" + listenAddrPattern.FindStringSubmatch(process.Log())[1]
}

func sendRequest(t *testing.T, method, url string) (status int, page string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	Must(t, err)
	response, err := http.DefaultClient.Do(request)
	Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Must(t, err)
	return response.StatusCode, string(body)
}

func waitForPageText(t *testing.T, url, text string) {
	t.Helper()
	testenv.WaitUntil(t, url+" shows "+text, func() bool {
		_, page := sendRequest(t, http.MethodGet, url)
		return strings.Contains(page, text)
	})
}

func TestConsole_PagesDoNotBlockOnBacklogCount(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	Exec(t, fixture.DB, "INSERT INTO relay.sinks (name, kind, target, fields) VALUES ('qdrant', 'qdrant', 't', '{}')")
	// The lock blocks the backlog count until the rollback.
	lockTx, err := fixture.DB.Begin(t.Context())
	Must(t, err)
	defer func() { _ = lockTx.Rollback(t.Context()) }()
	_, err = lockTx.Exec(t.Context(), "LOCK relay.deferred")
	Must(t, err)
	baseURL := startConsole(fixture)

	_, page := sendRequest(t, http.MethodPost, baseURL+"/pause?sink=qdrant")
	Equal(t, "the overview says that it is counting", strings.Contains(page, "Counting the rows"), true)
	waitForPageText(t, baseURL, "Paused qdrant.")
	for _, path := range []string{"/dead?sink=qdrant", "/dead?sink=%00&cause=%ff&after=%00", "/rejected?after=x", "/trace?id=%00%ff", "/trace"} {
		status, _ := sendRequest(t, http.MethodGet, baseURL+path)
		Equal(t, path, status, http.StatusOK)
	}
	Must(t, lockTx.Rollback(t.Context()))
	waitForPageText(t, baseURL, "It is paused.")
}

func TestConsole_ReportsStaleStatusAndFailedActions(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	baseURL := startConsole(fixture)
	waitForPageText(t, baseURL, "No sink is registered")
	for path, expected := range map[string]int{"/pause": 400, "/rejected/discard?confirm=on": 400, "/rejected/discard?cause=x": 400} {
		status, _ := sendRequest(t, http.MethodPost, baseURL+path)
		Equal(t, path, status, expected)
	}
	status, _ := sendRequest(t, http.MethodGet, baseURL+"/pause?sink=qdrant")
	Equal(t, "an action by GET", status, http.StatusMethodNotAllowed)

	Exec(t, fixture.DB, "ALTER SCHEMA relay RENAME TO elsewhere")
	sendRequest(t, http.MethodPost, baseURL+"/pause?sink=qdrant")
	waitForPageText(t, baseURL, "Failed: ")
	waitForPageText(t, baseURL, "These figures are old, because Postgres could not be read")
	status, _ = sendRequest(t, http.MethodGet, baseURL+"/rejected")
	Equal(t, "a list that cannot be read", status, http.StatusServiceUnavailable)
}
