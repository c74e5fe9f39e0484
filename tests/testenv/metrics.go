package testenv

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"indexrelay/tools/devserver"
)

// NewListenAddr returns a free loopback host and port, for a setting such as HTTP_ADDR.
func NewListenAddr(t testing.TB) string {
	t.Helper()
	port, err := devserver.FindFreePort()
	requireNoError(t, "find a free port", err)
	return fmt.Sprint("127.0.0.1:", port)
}

// ReadMetric scrapes the process whose HTTP_ADDR is addr, and returns the value of series, which is a
// metric's name and labels as they are exposed. found is false if the process is not listening or
// does not expose the series.
func ReadMetric(t testing.TB, addr, series string) (value float64, found bool) {
	t.Helper()
	response, err := (&http.Client{Timeout: timeout}).Get("http://" + addr + "/metrics")
	if err != nil {
		return 0, false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	requireNoError(t, "read /metrics", err)
	for line := range strings.Lines(string(body)) {
		if text, isMatch := strings.CutPrefix(line, series+" "); isMatch {
			value, err = strconv.ParseFloat(strings.TrimSpace(text), 64)
			requireNoError(t, "parse "+series, err)
			return value, true
		}
	}
	return 0, false
}
