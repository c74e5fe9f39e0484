package telemetry_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

const (
	alertsFile        = "../../deploy/prometheus/alerts.yml"
	alertTestsFile    = "../../deploy/prometheus/alerts_test.yml"
	dashboardFile     = "../../deploy/grafana/indexrelay.json"
	monitoringDocFile = "../../docs/monitoring.md"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}

// findMatches returns the distinct values of the pattern's first group, and fails if there are none.
func findMatches(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func runPromtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(testenv.FindPromtool(t), args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func TestAlerts_AreTestedAndDocumented(t *testing.T) {
	t.Parallel()
	runPromtool(t, "", "test", "rules", alertTestsFile)
	alerts := fmt.Sprint(findMatches(t, `- alert: (\w+)`, readFile(t, alertsFile)))
	Equal(t, "alerts tested firing", fmt.Sprint(findMatches(t, `- alertname: (\w+)`, readFile(t, alertTestsFile))), alerts)
	Equal(t, "alerts tested silent", fmt.Sprint(findMatches(t, `\{alertname: (\w+)`, readFile(t, alertTestsFile))), alerts)
	Equal(t, "alerts in the manual", fmt.Sprint(findMatches(t, "\\| `(Indexrelay\\w+)`", readFile(t, monitoringDocFile))), alerts)
}

// prometheus is the URL of a running Prometheus.
type prometheus string

func startPrometheus(t *testing.T, target string) prometheus {
	t.Helper()
	binary, err := devserver.InstallPrometheus(t.Context())
	Must(t, err)
	rules, err := filepath.Abs(alertsFile)
	Must(t, err)
	dir, addr := t.TempDir(), findFreeAddr(t)
	Must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: indexrelay
    static_configs: [{targets: [%q], labels: {namespace: shop}}]
`, rules, target), 0o644))
	process, err := devserver.StartProcess(devserver.ProcessConfig{
		Binary: binary, Args: []string{"--web.listen-address=" + addr}, Dir: dir, Log: filepath.Join(dir, "log"),
	})
	Must(t, err)
	t.Cleanup(process.Kill)
	testenv.WaitUntil(t, "Prometheus is ready", func() bool { return strings.Contains(process.Log(), "Server is ready") })
	return prometheus("http://" + addr)
}

// hasSeries reports whether query returns at least one series with a number and all these labels.
func (p prometheus) hasSeries(t *testing.T, query string, labels ...string) bool {
	t.Helper()
	status, body := httpGet(t, string(p)+"/api/v1/query?query="+url.QueryEscape(query))
	if status != http.StatusOK {
		t.Fatalf("%s: %s", query, body)
	}
	var response struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage
			}
		}
	}
	Must(t, json.Unmarshal([]byte(body), &response))
	for _, series := range response.Data.Result {
		if string(series.Value[1]) != `"NaN"` && !slices.ContainsFunc(labels, func(label string) bool { return series.Metric[label] == "" }) {
			return true
		}
	}
	return false
}

func TestPrometheus_EvaluatesDashboardAndAlerts(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	postgres := fixture.AddProxy("DATABASE_URL")
	relay := startPipeline(fixture)
	server := startPrometheus(t, relay.addr)
	testenv.WaitUntil(t, "a retry", func() bool {
		postgres.Cut()
		return relay.readMetric(`retries_total{operation="listen"}`) > 0
	})
	fixture.Publish(newWrongDimensionProduct(0))
	fixture.PublishRaw([]byte("not JSON"))
	testenv.WaitUntil(t, "the first scrape", func() bool { return server.hasSeries(t, "indexrelay_publish_to_sink_seconds_count") })
	fixture.Publish(NewCatalogue(5, 2, "lamp")[1:]...)

	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	Must(t, json.Unmarshal([]byte(readFile(t, dashboardFile)), &dashboard))
	Equal(t, "the dashboard has panels", len(dashboard.Panels) > 0, true)
	variables := strings.NewReplacer("$namespace", "shop", "$sink", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		Equal(t, panel.Title+" has a query", len(panel.Targets) > 0, true)
		for _, target := range panel.Targets {
			var legend []string
			if strings.Contains(target.LegendFormat, "{{") {
				legend = findMatches(t, `\{\{(\w+)\}\}`, target.LegendFormat)
			}
			testenv.WaitUntil(t, panel.Title+": "+target.Expr, func() bool { return server.hasSeries(t, variables.Replace(target.Expr), legend...) })
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			metric, label, _ := strings.Cut(findMatches(t, `^label_values\((.+)\)$`, variable.Query)[0], ", ")
			Equal(t, variable.Query+" has values", server.hasSeries(t, metric, label), true)
		}
	}

	// promtool's tests use synthetic series, so they would pass with a metric that does not exist.
	for _, metric := range findMatches(t, `(indexrelay_\w+)`, readFile(t, alertsFile)) {
		Equal(t, metric+" exists", server.hasSeries(t, metric), true)
	}
	for _, alert := range []string{`"IndexrelayDeadRows", sink="qdrant"`, `"IndexrelayRejectedMessages"`} {
		testenv.WaitUntil(t, alert+" is pending", func() bool { return server.hasSeries(t, "ALERTS{alertname="+alert+"}") })
	}

	exposed := relay.scrapeMetrics()
	runPromtool(t, exposed, "check", "metrics")
	Equal(t, "metrics in the manual", fmt.Sprint(findMatches(t, "\\| `(indexrelay_\\w+)`", readFile(t, monitoringDocFile))),
		fmt.Sprint(findMatches(t, `# TYPE (indexrelay_\w+)`, exposed)))
}
