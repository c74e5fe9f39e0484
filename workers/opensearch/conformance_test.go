package opensearch_test

import (
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"indexrelay/outbox"
	"indexrelay/tests/faultproxy"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
	"indexrelay/workers/sinktest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Target {
		return conformanceTarget{
			fixture: &fixture{T: t, name: testenv.NewTargetName(t)},
			proxy:   testenv.NewProxy(t, strings.TrimPrefix(testenv.OpenSearchURL(t), "http://")),
		}
	})
}

// conformanceTarget implements sinktest.Target. Its sinks connect through proxy.
type conformanceTarget struct {
	*fixture
	proxy *faultproxy.Proxy
}

func (c conformanceTarget) OpenSink() workers.Sink {
	config := opensearch.Config{URL: "http://" + c.proxy.Addr(), Index: c.name, Fields: sinktest.ListFields(), Refresh: "false"}
	sink, err := config.OpenSink(opensearch.Kind, nil)
	Must(c, err)
	return sink
}

func (c conformanceTarget) Exists() bool {
	return c.sendRequest(http.MethodGet, "/"+c.name+"*/_alias", "") != "{}"
}

func (c conformanceTarget) Drop()       { c.sendRequest(http.MethodDelete, "/"+c.name+"*", "") }
func (c conformanceTarget) Disconnect() { c.proxy.Down() }

func (c conformanceTarget) ReadFields(productID string) (fields map[string]string) {
	status, source := testenv.CallOpenSearch(c, http.MethodGet, "/"+c.name+"/_source/"+url.PathEscape(productID), "")
	if status != http.StatusNotFound {
		Equal(c, "status", status, http.StatusOK)
		Must(c, json.Unmarshal(source, &fields))
	}
	return fields
}

// NewInvalidItem has an object in a text field. OpenSearch's error quotes it.
func (c conformanceTarget) NewInvalidItem(productID, text string) outbox.Item {
	return outbox.Item{ProductID: productID, Document: fmt.Appendf(nil, `{"product_name":{%[1]q:%[1]q}}`, text)}
}
