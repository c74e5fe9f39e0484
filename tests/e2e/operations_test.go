package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

func TestSinkRemove_DetectsWorkerWhoseSinkHangs(t *testing.T) {
	t.Parallel()
	f := New(t)
	proxy := f.AddProxy("OPENSEARCH_URL")
	f.Start("worker", "opensearch")
	f.WaitForCondition("SELECT identity <> '' FROM relay.sinks")
	proxy.SetDelay(time.Minute)
	f.WaitForCondition("SELECT last_heartbeat < now() - interval '3 seconds' FROM relay.sinks")
	_, stderr, code := f.Run("sink", "remove", "opensearch")
	Equal(t, "exit code", code, 3)
	Equal(t, "the error names the worker", strings.Contains(stderr, "has a running worker"), true)
}

func TestProcess_StopsWhenTheSchemaIsNewer(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env["CONSOLE_ADDR"] = "127.0.0.1:0"
	pipeline, console, watch := f.Start("run"), f.Start("console"), f.Start("status", "--watch")
	f.WaitForCondition("SELECT count(*) = 2 FROM relay.sinks")
	testenv.WaitUntil(t, "every process to start", func() bool {
		return strings.Contains(console.Log(), "serving HTTP") && strings.Contains(watch.Log(), "SINK")
	})
	Exec(t, f.DB, "INSERT INTO relay.goose_db_version (version_id, is_applied) VALUES (1000, true)")
	for name, process := range map[string]*devserver.Process{"run": pipeline, "console": console, "status --watch": watch} {
		testenv.WaitUntil(t, name+" to stop", func() bool { return strings.Contains(process.Log(), "upgrade indexrelay") })
		Equal(t, "exit code of "+name, process.Wait(), 1)
	}
}

// readSinkProblems returns each sink's problems from `status`, as text.
func readSinkProblems(f *Fixture) map[string]string {
	f.T.Helper()
	stdout, _, _ := f.Run("status", "--json")
	var status struct {
		Sinks []struct {
			Sink     string
			Problems json.RawMessage
		}
	}
	Must(f.T, json.Unmarshal([]byte(stdout), &status))
	problems := map[string]string{}
	for _, sink := range status.Sinks {
		problems[sink.Sink] = string(sink.Problems)
	}
	return problems
}

func TestStatus_NamesAListedFieldThatNoProductHas(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env["OPENSEARCH_FIELDS"], f.Env["QDRANT_PAYLOAD_FIELDS"] = "product_name,brnad,attributes.color,embedding", "product_name,attributes.size"
	encodeProduct := func(n int, fields string) []byte {
		return []byte(`{"product_id":"` + ID(n) + `","product_name":"","description":"","embedding":[1,2],` + fields + `}`)
	}
	f.Start("ingest")
	f.PublishRaw(encodeProduct(1, `"brand":"a","brnad":null`), encodeProduct(2, `"attributes":{"color":"red"}`))
	f.Start("run")
	f.WaitForCondition("SELECT count(missing_fields) = 2 FROM relay.sinks")
	problems := readSinkProblems(f)
	Equal(t, "OpenSearch's problem", strings.Contains(problems["opensearch"], `field \"brnad\".`), true)
	Equal(t, "Qdrant's problem", strings.Contains(problems["qdrant"], `field \"attributes.size\".`), true)

	f.PublishRaw(encodeProduct(3, `"attributes":{"size":9}`))
	testenv.WaitUntil(t, "the problem to end", func() bool { return readSinkProblems(f)["qdrant"] == "[]" })
}

func TestCollectionSize(t *testing.T) {
	t.Parallel()
	// startAfterSamples delivers sampleCount three-dimensional samples, then publishes productCount products.
	startAfterSamples := func(t *testing.T, sampleCount, productCount int) *Fixture {
		f := New(t)
		f.Start("run")
		samples := NewCatalogue(productCount+sampleCount, 1, "sample")[productCount:]
		for i := range samples {
			samples[i].Embedding = []float32{0.12, -0.53, 0.08}
		}
		f.Publish(samples...)
		f.WaitForDrain()
		f.Publish(NewCatalogue(productCount, 1, "real")...)
		return f
	}

	t.Run("InferredFromASampleIsReplaced", func(t *testing.T) {
		t.Parallel()
		f := startAfterSamples(t, 1, 10)
		f.WaitForCondition("SELECT count(*) = 10 FROM relay.outbox WHERE sink = 'qdrant' AND status = 'delivered' AND product_id < $1", ID(10))
		f.WaitForDrain()
		f.ExpectName(9, "real")
		Equal(t, "dead rows", Query[string](t, f.DB, "SELECT string_agg(product_id, ' ') FROM relay.dead_rows"), ID(10))
	})

	t.Run("OfALargerCollectionNeedsARebuild", func(t *testing.T) {
		t.Parallel()
		f := startAfterSamples(t, 11, 120)
		f.WaitForDrain()
		Equal(t, "the problem names rebuild", strings.Contains(readSinkProblems(f)["qdrant"], "indexrelay rebuild qdrant"), true)
		stdout, _, _ := f.Run("status")
		Equal(t, "status advises retry", strings.Contains(stdout, "indexrelay retry"), false)
		_, stderr, code := f.Run("rebuild", "qdrant", "--accept-dead")
		Equal(t, "exit code of rebuild: "+stderr, code, 0)
		f.ExpectName(119, "real")
	})
}
