package telemetry_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// receiver is the OpenTelemetry Collector's OTLP receiver, in a process of its own.
type receiver struct {
	t                  *testing.T
	grpcAddr, httpAddr string
	output             string
}

func startReceiver(t *testing.T) receiver {
	t.Helper()
	binary, err := devserver.BuildOTLPReceiver()
	Must(t, err)
	dir := t.TempDir()
	r := receiver{t: t, grpcAddr: findFreeAddr(t), httpAddr: findFreeAddr(t), output: filepath.Join(dir, "spans")}
	process, err := devserver.StartProcess(devserver.ProcessConfig{
		Binary: binary, Args: []string{"-grpc", r.grpcAddr, "-http", r.httpAddr}, Log: filepath.Join(dir, "log"), Stdout: r.output,
	})
	Must(t, err)
	t.Cleanup(process.Kill)
	testenv.WaitUntil(t, "the receiver is ready", func() bool { return strings.HasSuffix(process.Log(), " ready\n") })
	return r
}

type attributes []struct {
	Key   string
	Value struct{ StringValue string }
}

func (a attributes) getValue(key string) string {
	for _, attribute := range a {
		if attribute.Key == key {
			return attribute.Value.StringValue
		}
	}
	return ""
}

type span struct {
	Name, TraceID, SpanID, ParentSpanID string
	Attributes                          attributes
	Links                               []struct{ SpanID string }
	Status                              struct{ Code int }
	service                             string
}

// readSpans returns the received spans, by span id.
func (r receiver) readSpans() map[string]span {
	r.t.Helper()
	spans := map[string]span{}
	for line := range strings.Lines(readFile(r.t, r.output)) {
		var request struct {
			ResourceSpans []struct {
				Resource   struct{ Attributes attributes }
				ScopeSpans []struct{ Spans []span }
			}
		}
		Must(r.t, json.Unmarshal([]byte(line), &request))
		for _, resource := range request.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, s := range scope.Spans {
					s.service = resource.Resource.Attributes.getValue("service.name")
					spans[s.SpanID] = s
				}
			}
		}
	}
	return spans
}

const publisherSpanID = "00f067aa0ba902b7"

func formatTraceID(n int) string     { return fmt.Sprintf("%032x", n) }
func formatTraceParent(n int) string { return "00-" + formatTraceID(n) + "-" + publisherSpanID + "-01" }

// describeTrace lists the spans of trace n, and asserts the parent, link and product id of each.
func (r receiver) describeTrace(n int) string {
	r.t.Helper()
	spans := r.readSpans()
	var names []string
	for _, s := range spans {
		if s.TraceID != formatTraceID(n) {
			continue
		}
		Equal(r.t, "parent of "+s.Name, s.ParentSpanID, publisherSpanID)
		Equal(r.t, s.Name+" links to its batch", len(s.Links) == 1 && strings.HasSuffix(spans[s.Links[0].SpanID].Name, " batch"), true)
		name := s.service + ": " + s.Name
		if s.Status.Code == 2 {
			name += " " + s.Attributes.getValue("error.type") + s.Attributes.getValue("indexrelay.outcome")
		} else {
			Equal(r.t, "product of "+s.Name, s.Attributes.getValue("indexrelay.product_id"), ID(n))
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ") // the broker may deliver twice
}
