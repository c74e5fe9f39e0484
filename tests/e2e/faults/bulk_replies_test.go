package faults

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
)

func TestBulkReply_OnlyFailedItemIsRetried(t *testing.T) {
	t.Parallel()
	f := New(t)
	proxy := startInterceptingProxy(f)
	startOpenSearchWorker(f)
	proxy.setHandler(func(w http.ResponseWriter, b bulkRequest) {
		if len(b.ids) == 3 {
			respondWith(http.StatusOK, buildBulkReply(createdResult, `{"status":429,"error":{"type":"rejected_execution_exception"}}`, createdResult))(w, b)
		} else {
			b.forward(w)
		}
	})
	appendEvents(f, NewCatalogue(3, 1, "tent")...)
	f.WaitForDrain("opensearch")

	first := proxy.listRequests()[0]
	Equal(t, "requests", fmt.Sprint(proxy.listRequests()), fmt.Sprint([][]string{first, first[1:2]}))
	Equal(t, "the second item", f.GetOpenSearchName(first[1]), "tent")
	Equal(t, "delivered", countRows(f, "status = 'delivered'"), 3)
}

func TestBulkReply_RowIsDeliveredOnlyOnItemSuccess(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env["MAX_ATTEMPTS"] = "1"
	proxy := startInterceptingProxy(f)
	startOpenSearchWorker(f)
	buildSuccessReply := func(count int) string { return buildBulkReply(slices.Repeat([]string{createdResult}, count)...) }
	for version, c := range []struct {
		name    string
		handler bulkHandler
	}{
		{"500", respondWith(http.StatusInternalServerError, buildSuccessReply(3))},
		{"HTML body", respondWith(http.StatusOK, "<html>Sign in</html>")},
		{"too few items", func(w http.ResponseWriter, b bulkRequest) {
			respondWith(http.StatusOK, buildSuccessReply(len(b.ids)-1))(w, b)
		}},
		{"truncated body", func(w http.ResponseWriter, b bulkRequest) {
			body := buildSuccessReply(len(b.ids))
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
			_, _ = io.WriteString(w, body[:len(body)-2])
		}},
	} {
		proxy.setHandler(c.handler)
		appendEvents(f, NewCatalogue(3, int64(version+1), c.name)...)
		f.WaitForCondition("SELECT bool_and(last_error IS NOT NULL) OR bool_or(status = 'delivered') FROM relay.outbox")
		Equal(t, "undelivered rows after "+c.name, countRows(f, "status IN ('pending', 'processing')"), 3)
		proxy.setHandler(nil)
		f.WaitForDrain("opensearch")
		expectDocuments(f, 0, 3, c.name)
	}
}

func TestBulkReply_Status413IsolatesOversizedDocument(t *testing.T) {
	t.Parallel()
	f := New(t)
	proxy := startInterceptingProxy(f)
	startOpenSearchWorker(f)
	proxy.setHandler(func(w http.ResponseWriter, b bulkRequest) {
		if b.ContentLength > 1<<20 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			b.forward(w)
		}
	})
	products := NewCatalogue(20, 1, "tent")
	products[7].Description = strings.Repeat("x", 2<<20)
	appendEvents(f, products...)
	f.WaitForDrain("opensearch")

	Equal(t, "items in the first request", len(proxy.listRequests()[0]), 20)
	Equal(t, "dead rows", formatDeadRows(f), ID(7)+" 413 too large for OpenSearch")
	expectDocuments(f, 0, 7, "tent")
	expectDocuments(f, 8, 20, "tent")
}

func TestBulkReply_MappingErrorMakesOneRowDead(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.CallOpenSearch(http.MethodPut, "/"+f.Name, `{"mappings":{"properties":{"product_name":{"type":"integer"}}}}`)
	startOpenSearchWorker(f)
	products := NewCatalogue(20, 1, "7")
	products[0].Name = "seven"
	appendEvents(f, products...)
	f.WaitForDrain("opensearch")

	if dead := formatDeadRows(f); !strings.HasPrefix(dead, ID(0)+" 400 mapper_parsing_exception: failed to parse field [product_name]") {
		t.Errorf("dead rows: %s", dead)
	}
	Equal(t, "delivered", countRows(f, "status = 'delivered'"), 19)
	expectDocuments(f, 1, 20, "7")
}

func TestBulkReply_ErrorTextWithInvalidBytesIsStored(t *testing.T) {
	t.Parallel()
	f := New(t)
	proxy := startInterceptingProxy(f)
	startOpenSearchWorker(f)
	proxy.setHandler(respondWith(http.StatusOK, buildBulkReply(createdResult, `{"status":400,"error":{"type":"mapper_parsing_exception","reason":"a\u0000b\ud800c`+"\xff"+`"}}`)))
	appendEvents(f, NewCatalogue(2, 1, "tent")...)
	f.WaitForDrain("opensearch")
	Equal(t, "dead rows", formatDeadRows(f), proxy.listRequests()[0][1]+" 400 mapper_parsing_exception: a\uFFFDb\uFFFDc\uFFFD")
}
