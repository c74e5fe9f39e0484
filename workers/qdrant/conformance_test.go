package qdrant_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	client "github.com/qdrant/go-client/qdrant"

	"indexrelay/outbox"
	"indexrelay/outbox/report"
	"indexrelay/tests/faultproxy"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/workers"
	"indexrelay/workers/qdrant"
	"indexrelay/workers/sinktest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, vectorName := range map[string]string{"UnnamedVector": "", "NamedVector": "text"} {
		t.Run(name, func(t *testing.T) {
			sinktest.Run(t, func(t *testing.T) sinktest.Target {
				return conformanceTarget{
					fixture:    &fixture{T: t, name: testenv.NewTargetName(t), client: testenv.NewQdrantClient(t)},
					proxy:      testenv.NewProxy(t, strings.TrimPrefix(testenv.QdrantURL(t), "http://")),
					vectorName: vectorName,
				}
			})
		})
	}
}

// conformanceTarget implements sinktest.Target. Its sinks connect through proxy.
type conformanceTarget struct {
	*fixture
	proxy      *faultproxy.Proxy
	vectorName string
}

// CountVectorSizes makes the sink infer its vector size, so that its collection is provisional.
func (conformanceTarget) CountVectorSizes(context.Context, string) ([]report.VectorSizeCount, error) {
	return []report.VectorSizeCount{{Size: sinktest.VectorSize, ProductCount: 1}}, nil
}

func (c conformanceTarget) OpenSink() workers.Sink {
	sink, err := qdrant.New(qdrant.Kind, qdrant.Config{
		URL: "http://" + c.proxy.Addr(), Collection: c.name, Fields: sinktest.ListFields(),
		VectorName: c.vectorName, VectorField: "embedding", Distance: "dot",
	}, c)
	Must(c, err)
	return sink
}

func (c conformanceTarget) Exists() bool {
	exists, err := c.client.CollectionExists(c.Context(), c.name)
	Must(c, err)
	return exists || c.listCollections() != ""
}

func (c conformanceTarget) Drop() {
	for suffix := range strings.FieldsSeq(c.listCollections()) {
		Must(c, c.client.DeleteCollection(c.Context(), c.name+suffix))
	}
}

func (c conformanceTarget) Disconnect() { c.proxy.Down() }

func (c conformanceTarget) ReadFields(productID string) map[string]string {
	id, _ := qdrant.ComputePointID(productID)
	points, err := c.client.Get(c.Context(), &client.GetPoints{
		CollectionName: c.name, Ids: []*client.PointId{client.NewID(id)}, WithPayload: client.NewWithPayload(true),
	})
	Must(c, err)
	if len(points) == 0 {
		return nil
	}
	fields := map[string]string{}
	for key, value := range points[0].GetPayload() {
		if key != qdrant.FenceKey && key != "product_id" {
			fields[key] = value.GetStringValue()
		}
	}
	return fields
}

// NewInvalidItem has a vector of the wrong size.
func (c conformanceTarget) NewInvalidItem(productID, text string) outbox.Item {
	item := makeItem(0, fmt.Sprintf(`{"product_name":%q}`, text), 1, 2)
	item.ProductID = productID
	return item
}
