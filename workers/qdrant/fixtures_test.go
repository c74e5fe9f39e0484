package qdrant_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	client "github.com/qdrant/go-client/qdrant"

	"indexrelay/outbox"
	"indexrelay/outbox/report"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
	"indexrelay/workers/qdrant"
)

// fixture is a sink with a unique target name on the shared Qdrant.
type fixture struct {
	*testing.T
	name   string
	client *client.Client
	sink   *qdrant.Sink
	// sizes replaces the vector sizes of the products in Postgres.
	sizes []report.VectorSizeCount
	fence int64
}

// newFixture configures a sink, but creates no collection.
func newFixture(t *testing.T, config qdrant.Config) *fixture {
	f := &fixture{T: t, name: testenv.NewTargetName(t), client: testenv.NewQdrantClient(t)}
	f.configure(config)
	return f
}

func (f *fixture) CountVectorSizes(context.Context, string) ([]report.VectorSizeCount, error) {
	return f.sizes, nil
}

func (f *fixture) configure(config qdrant.Config) {
	f.Helper()
	config.URL, config.Collection, config.VectorField = cmp.Or(config.URL, testenv.QdrantURL(f)), f.name, "embedding"
	sink, err := qdrant.New(qdrant.Kind, config, f)
	Must(f, err)
	f.Cleanup(func() { _ = sink.Close() })
	f.sink = sink
}

func (f *fixture) createTarget() *fixture {
	f.Helper()
	Must(f, f.sink.CreateInitialTarget(f.Context()))
	return f.identifyTarget()
}

// adoptCollection creates a collection under the target's name, as another program would.
func (f *fixture) adoptCollection(params *client.VectorParams, request *client.CreateCollection) *fixture {
	f.Helper()
	request = cmp.Or(request, &client.CreateCollection{})
	request.CollectionName, request.VectorsConfig = f.name, client.NewVectorsConfig(params)
	Must(f, f.client.CreateCollection(f.Context(), request))
	return f.identifyTarget()
}

func (f *fixture) identifyTarget() *fixture {
	f.Helper()
	_, err := f.sink.ReadTargetID(f.Context())
	Must(f, err)
	return f
}

func (f *fixture) readConfig(name string) *client.CollectionConfig {
	f.Helper()
	info, err := f.client.GetCollectionInfo(f.Context(), name)
	Must(f, err)
	return info.GetConfig()
}

// listCollections returns the suffixes of the fixture's collections, with spaces between them.
func (f *fixture) listCollections() string {
	f.Helper()
	names, err := f.client.ListCollections(f.Context())
	Must(f, err)
	var suffixes []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		if suffix, found := strings.CutPrefix(name, f.name); found {
			suffixes = append(suffixes, suffix)
		}
	}
	return strings.Join(suffixes, " ")
}

func makeItem(n int, document string, vector ...float32) outbox.Item {
	embedding, _ := binary.Append(nil, binary.LittleEndian, vector)
	return outbox.Item{ProductID: ID(n), Document: []byte(document), Embedding: embedding}
}

// writeItems returns each item's failure cause, or "ok", with "; " between them.
func (f *fixture) writeItems(items ...outbox.Item) string {
	f.Helper()
	f.fence++
	failures, requestFailure := f.sink.WriteItems(f.Context(), f.fence, items)
	if requestFailure != nil {
		f.Fatal(requestFailure.FormatDetail())
	}
	outcomes := slices.Repeat([]string{"ok"}, len(items))
	for i, failure := range failures {
		if failure != nil {
			outcomes[i] = string(failure.Class) + " " + failure.Cause
		}
	}
	return strings.Join(outcomes, "; ")
}

// putPoint writes product n with no fence, as another program would.
func (f *fixture) putPoint(n int, vector ...float32) {
	f.Helper()
	_, err := f.client.Upsert(f.Context(), &client.UpsertPoints{
		CollectionName: f.name, Wait: new(true), Points: []*client.PointStruct{{Id: client.NewID(ID(n)), Vectors: client.NewVectorsDense(vector)}},
	})
	Must(f, err)
}

func (f *fixture) compareItems(items ...outbox.Item) []workers.Comparison {
	f.Helper()
	comparisons, err := f.sink.CompareItems(f.Context(), items)
	Must(f, err)
	return comparisons
}

func (f *fixture) expectContains(text, part string) {
	f.Helper()
	if !strings.Contains(text, part) {
		f.Errorf("%q is not in %s", part, text)
	}
}
