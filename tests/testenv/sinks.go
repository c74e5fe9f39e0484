package testenv

import (
	"net/http"
	"strings"
	"testing"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tools/devserver"
)

// OpenSearchURL returns the URL of the shared OpenSearch.
func OpenSearchURL(t testing.TB) string {
	t.Helper()
	return readSetting(t, "OPENSEARCH_URL")
}

// QdrantURL returns the URL of the shared Qdrant's gRPC port.
func QdrantURL(t testing.TB) string {
	t.Helper()
	return readSetting(t, "QDRANT_URL")
}

// NewTargetName returns a unique lower-case name. Every index and collection whose name
// starts with it is removed when the test ends.
func NewTargetName(t testing.TB) string {
	t.Helper()
	name := newUniqueName()
	client := NewQdrantClient(t)
	t.Cleanup(func() { dropCollections(t, client, name) })
	t.Cleanup(func() { dropIndexes(t, name) })
	return name
}

// CallOpenSearch sends one request to the shared OpenSearch. It returns any status, and fails the test on a transport error.
func CallOpenSearch(t testing.TB, method, path, body string) (status int, reply []byte) {
	t.Helper()
	ctx, cancel := newTimeoutContext()
	defer cancel()
	status, reply, err := devserver.CallOpenSearch(ctx, OpenSearchURL(t), method, path, body)
	requireNoError(t, "reach OpenSearch (run make up)", err)
	return status, reply
}

// NewQdrantClient returns a client for the shared Qdrant.
func NewQdrantClient(t testing.TB) *qdrant.Client {
	t.Helper()
	client, err := devserver.DialQdrant(QdrantURL(t))
	requireNoError(t, "dial Qdrant", err)
	t.Cleanup(func() { requireNoError(t, "close the Qdrant client", client.Close()) })
	return client
}

func dropIndexes(t testing.TB, prefix string) {
	t.Helper()
	indexes := "/" + prefix + "*"
	status, reply := CallOpenSearch(t, http.MethodDelete, indexes+"?expand_wildcards=all", "")
	if status != http.StatusOK {
		t.Errorf("delete %s: status %d: %s", indexes, status, reply)
	}
}

func dropCollections(t testing.TB, client *qdrant.Client, prefix string) {
	t.Helper()
	ctx, cancel := newTimeoutContext()
	defer cancel()
	names, err := client.ListCollections(ctx)
	requireNoError(t, "list collections (run make up)", err)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			requireNoError(t, "delete collection", client.DeleteCollection(ctx, name))
		}
	}
}
