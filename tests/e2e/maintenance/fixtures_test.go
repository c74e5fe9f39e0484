package maintenance

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/target"
	"indexrelay/internal/verify"
	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

var bothSinks = []string{"opensearch", "qdrant"}

// startFilledPipeline returns a running pipeline whose sinks hold count products, all named "tent".
func startFilledPipeline(t *testing.T, count int, settings Env) (*Fixture, *devserver.Process) {
	t.Helper()
	f := New(t)
	f.Env = f.WithEnv(settings)
	process := f.Start("run")
	enqueueProducts(f, NewCatalogue(count, 1, "tent")...)
	f.WaitForDrain()
	return f, process
}

// enqueueProducts uses relay.enqueue, which is faster than the emulator, and waits until the events are stored.
func enqueueProducts(f *Fixture, products ...Product) {
	f.T.Helper()
	bodies := make([]string, len(products))
	for i, product := range products {
		bodies[i] = string(product.JSON())
	}
	enqueueBodies(f, bodies...)
}

func enqueueBodies(f *Fixture, bodies ...string) {
	f.T.Helper()
	Exec(f.T, f.DB, "SELECT relay.enqueue(body) FROM unnest($1::text[]) body", bodies)
	f.WaitForCondition("NOT EXISTS (TABLE relay.inbox)")
	Equal(f.T, "rejected messages", Query[int](f.T, f.DB, "SELECT count(*) FROM relay.rejected"), 0)
}

func runJSON[Result any](f *Fixture, expectedCode int, command string, substrings ...string) (parsed Result) {
	f.T.Helper()
	Must(f.T, json.Unmarshal([]byte(f.RunLine(expectedCode, command+" --json", substrings...)), &parsed))
	return parsed
}

// runVerify returns a result for each sink, sorted by name.
func runVerify(f *Fixture, expectedCode int, arguments string, substrings ...string) []verify.SinkResult {
	f.T.Helper()
	results := runJSON[[]verify.SinkResult](f, expectedCode, "verify "+arguments, substrings...)
	if len(results) == 0 {
		f.T.Fatal("verify printed no result")
	}
	return results
}

// formatFindings lists findings by product number, such as "missing 1 2; different 3 (vector)".
func formatFindings(findings *verify.Findings) string {
	var parts []string
	for i, sample := range []*target.Sample{&findings.Missing, &findings.Different, &findings.Orphaned, &findings.Unknown, &findings.Dead, &findings.Ahead} {
		category := []string{"missing", "different", "orphaned", "unknown", "dead", "ahead"}[i]
		var names []string
		for _, example := range sample.Examples {
			name := strings.TrimLeft(strings.TrimPrefix(example.ID, ID(0)[:24]), "0")
			if category == "different" {
				name += " (" + example.Detail + ")"
			}
			names = append(names, name)
		}
		if slices.Sort(names); sample.Count > 0 {
			parts = append(parts, category+" "+strings.Join(names, " "))
		}
	}
	return strings.Join(parts, "; ")
}

// putDocument and putPoint write as another program would.
func putDocument(f *Fixture, id, source string) {
	f.T.Helper()
	f.CallOpenSearch(http.MethodPut, "/"+f.Name+"/_doc/"+id, source)
}

func putPoint(f *Fixture, id *qdrant.PointId, payload map[string]any, vector ...float32) {
	f.T.Helper()
	_, err := f.Qdrant.Upsert(f.T.Context(), &qdrant.UpsertPoints{CollectionName: f.Name, Wait: new(true), Points: []*qdrant.PointStruct{
		{Id: id, Vectors: qdrant.NewVectors(vector...), Payload: qdrant.NewValueMap(payload)},
	}})
	Must(f.T, err)
}

func deleteFromTargets(f *Fixture, n int) {
	f.T.Helper()
	f.CallOpenSearch(http.MethodDelete, "/"+f.Name+"/_doc/"+ID(n), "")
	_, err := f.Qdrant.Delete(f.T.Context(), &qdrant.DeletePoints{CollectionName: f.Name, Wait: new(true), Points: qdrant.NewPointsSelector(qdrant.NewID(ID(n)))})
	Must(f.T, err)
}

// resolveAlias returns the target that the sink's alias points to, without the fixture's name prefix.
func resolveAlias(f *Fixture, sink string) string {
	f.T.Helper()
	var names []string
	if sink == "opensearch" {
		var indices map[string]json.RawMessage
		Must(f.T, json.Unmarshal(f.CallOpenSearch(http.MethodGet, "/_alias/"+f.Name, ""), &indices))
		names = slices.Collect(maps.Keys(indices))
	} else {
		aliases, err := f.Qdrant.ListAliases(f.T.Context())
		Must(f.T, err)
		for _, alias := range aliases {
			if alias.GetAliasName() == f.Name {
				names = append(names, alias.GetCollectionName())
			}
		}
	}
	return strings.TrimPrefix(strings.Join(names, " "), f.Name+"_")
}

// withTarget returns a copy of the fixture that reads one concrete target, such as "relay_2".
func withTarget(f *Fixture, target string) *Fixture {
	other := *f
	other.Name += "_" + target
	return &other
}

func waitForAllDrained(f *Fixture) {
	f.T.Helper()
	f.WaitForCondition("SELECT bool_and(pending + processing = 0) FROM relay.sink_lag")
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.json")
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
