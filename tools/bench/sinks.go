package main

import (
	"github.com/alecthomas/kong"

	"indexrelay/workers"
	"indexrelay/workers/opensearch"
	"indexrelay/workers/qdrant"
)

// newDefaultConfig returns a Config with the defaults from its struct tags.
func newDefaultConfig[Config any]() (settings Config) {
	if err := kong.ApplyDefaults(&settings); err != nil {
		panic(err) // a malformed tag
	}
	return settings
}

// sinkPair holds indexrelay's sink clients for a trial's targets.
type sinkPair struct {
	openSearch *opensearch.Sink
	qdrant     *qdrant.Sink
}

func openSinks(env map[string]string, dimensions int) (pair sinkPair, err error) {
	search, vectors := newDefaultConfig[opensearch.Config](), newDefaultConfig[qdrant.Config]()
	search.URL, search.Index = env["OPENSEARCH_URL"], env["OPENSEARCH_INDEX_NAME"]
	vectors.URL, vectors.Collection, vectors.VectorSize = env["QDRANT_URL"], env["QDRANT_COLLECTION_NAME"], dimensions
	if pair.openSearch, err = opensearch.New(opensearch.Kind, search); err == nil {
		pair.qdrant, err = qdrant.New(qdrant.Kind, vectors, nil)
	}
	return pair, err
}

func (p sinkPair) listSinks() []workers.Sink { return []workers.Sink{p.openSearch, p.qdrant} }

func (p sinkPair) close() { _ = p.qdrant.Close() }
