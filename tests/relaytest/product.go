package relaytest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tests/testenv"
)

// Product is an event as a producer writes it.
type Product struct {
	ID          string    `json:"product_id"`
	Op          string    `json:"op,omitempty"`
	Version     int64     `json:"version,omitempty"`
	UpdatedAt   string    `json:"updated_at,omitempty"`
	Name        string    `json:"product_name"`
	Description string    `json:"description"`
	Tags        []string  `json:"tags,omitempty"`
	Embedding   []float32 `json:"embedding,omitempty"`
}

// ID returns the UUID of product number n.
func ID(n int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", n) }

// Upsert returns an upsert of product number n with a four-dimensional vector. Version 0 means no version.
func Upsert(n int, version int64, name string) Product {
	return Product{ID: ID(n), Version: version, Name: name, Description: "about " + name, Tags: []string{"test"},
		Embedding: []float32{1, float32(n), float32(version), float32(len(name))}}
}

// Delete returns a delete of product number n. Version 0 means no version.
func Delete(n int, version int64) Product { return Product{ID: ID(n), Op: "delete", Version: version} }

// NewCatalogue returns upserts of products 0 to count-1, all with the same version and name.
func NewCatalogue(count int, version int64, name string) []Product {
	products := make([]Product, count)
	for n := range products {
		products[n] = Upsert(n, version, name)
	}
	return products
}

// JSON returns the message body.
func (p Product) JSON() []byte {
	body, err := json.Marshal(p)
	if err != nil {
		panic(err)
	}
	return body
}

// Absent is the name reported for a product that is not in a sink.
const Absent = "(absent)"

// GetDocument returns a document's source, or nil.
func (f *Fixture) GetDocument(id string) json.RawMessage {
	f.T.Helper()
	status, reply := testenv.CallOpenSearch(f.T, http.MethodGet, "/"+f.Name+"/_source/"+url.PathEscape(id), "")
	if status == http.StatusNotFound {
		return nil
	} else if status != http.StatusOK {
		f.T.Fatalf("read document %s: %d %s", id, status, reply)
	}
	return reply
}

// GetPoint returns a point with its payload and vectors, or nil.
func (f *Fixture) GetPoint(id string) *qdrant.RetrievedPoint {
	f.T.Helper()
	points, err := f.Qdrant.Get(f.T.Context(), &qdrant.GetPoints{
		CollectionName: f.Name, Ids: []*qdrant.PointId{qdrant.NewID(id)},
		WithPayload: qdrant.NewWithPayload(true), WithVectors: qdrant.NewWithVectors(true),
	})
	Must(f.T, err)
	if len(points) == 0 {
		return nil
	}
	return points[0]
}

// GetOpenSearchName returns the product's name in OpenSearch, or Absent.
func (f *Fixture) GetOpenSearchName(id string) string {
	f.T.Helper()
	product := Product{Name: Absent}
	if source := f.GetDocument(id); source != nil {
		Must(f.T, json.Unmarshal(source, &product))
	}
	return product.Name
}

// GetQdrantName returns the product's name in Qdrant, or Absent.
func (f *Fixture) GetQdrantName(id string) string {
	f.T.Helper()
	if point := f.GetPoint(id); point != nil {
		return point.GetPayload()["product_name"].GetStringValue()
	}
	return Absent
}

// ExpectName fails the test unless product number n has name, which may be Absent, in both sinks.
func (f *Fixture) ExpectName(n int, name string) {
	f.T.Helper()
	Equal(f.T, fmt.Sprint("product ", n, " in OpenSearch"), f.GetOpenSearchName(ID(n)), name)
	Equal(f.T, fmt.Sprint("product ", n, " in Qdrant"), f.GetQdrantName(ID(n)), name)
}

// CallOpenSearch sends a request that must succeed, and returns the reply.
func (f *Fixture) CallOpenSearch(method, path, body string) []byte {
	f.T.Helper()
	status, reply := testenv.CallOpenSearch(f.T, method, path, body)
	if status/100 != 2 {
		f.T.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}
