package demo

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tools/devserver"
)

// phrases are search phrases, embedded with the same model as the catalogue.
//
//go:embed phrases.json
var phrases []byte

const hitLimit = 3

type phrase struct {
	Text      string    `json:"text"`
	Embedding []float32 `json:"embedding"`
}

func (d *demo) searchByText(ctx context.Context) error {
	text := "waterproof"
	if d.file != "" {
		text = d.sample.Name
	}
	// A write becomes searchable only at the next refresh.
	if _, err := d.callOpenSearch(ctx, http.MethodPost, "_refresh", "", nil); err != nil {
		return err
	}
	var reply struct {
		Hits struct {
			Hits []struct {
				Score  float32 `json:"_score"`
				Source product `json:"_source"`
			}
		}
	}
	quoted, err := json.Marshal(text)
	if err != nil {
		return err
	}
	query := fmt.Sprintf(`{"size": %d, "query": {"multi_match": {"query": %s, "fields": ["product_name", "description"]}}}`, hitLimit, quoted)
	if _, err := d.callOpenSearch(ctx, http.MethodPost, "_search", query, &reply); err != nil {
		return err
	}
	d.Printf("%q", text)
	for _, hit := range reply.Hits.Hits {
		d.Printf("  %5.2f  %s", hit.Score, hit.Source.Name)
	}
	return nil
}

func (d *demo) searchBySimilarity(ctx context.Context) error {
	// The embedding model of d.file is unknown, so the query is one of its own vectors.
	queries := []phrase{{d.sample.Name, d.sample.Embedding}}
	if d.file == "" {
		queries = nil
		if err := json.Unmarshal(phrases, &queries); err != nil {
			return err
		}
	}
	for _, query := range queries {
		hits, err := d.qdrant.Query(ctx, &qdrant.QueryPoints{
			CollectionName: targetName, Query: qdrant.NewQueryDense(query.Embedding),
			Limit: new(uint64(hitLimit)), WithPayload: qdrant.NewWithPayload(true),
		})
		if err != nil {
			return err
		}
		d.Printf("nearest to %q", query.Text)
		for _, hit := range hits {
			d.Printf("  %5.2f  %s", hit.GetScore(), hit.GetPayload()["product_name"].GetStringValue())
		}
	}
	return nil
}

// readDocument fills p from OpenSearch, by its id.
func (d *demo) readDocument(ctx context.Context, p *product) (found bool, err error) {
	return d.callOpenSearch(ctx, http.MethodGet, "_source/"+p.ID, "", p)
}

// readVector fills p's embedding from Qdrant, by its id.
func (d *demo) readVector(ctx context.Context, p *product) error {
	points, err := d.qdrant.Get(ctx, &qdrant.GetPoints{
		CollectionName: targetName, Ids: []*qdrant.PointId{qdrant.NewIDUUID(p.ID)}, WithVectors: qdrant.NewWithVectors(true),
	})
	if err != nil {
		return err
	}
	if len(points) == 0 {
		return fmt.Errorf("product %s is marked delivered, but Qdrant lacks it", p.ID)
	}
	p.Embedding = points[0].GetVectors().GetVector().GetDenseVector().GetData()
	return nil
}

// callOpenSearch sends a request for a path under the index and decodes the response, unless result is nil.
func (d *demo) callOpenSearch(ctx context.Context, method, path, body string, result any) (found bool, err error) {
	status, reply, err := devserver.CallOpenSearch(ctx, d.servers.URL(devserver.OpenSearch), method, targetName+"/"+path, body)
	switch {
	case err != nil || status == http.StatusNotFound:
		return false, err
	case status != http.StatusOK:
		return false, fmt.Errorf("%s %s: status %d: %s", method, path, status, reply)
	case result == nil:
		return true, nil
	}
	return true, json.Unmarshal(reply, result)
}
