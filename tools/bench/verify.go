package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/qdrant/go-client/qdrant"
)

// maxSampledProducts limits the products whose contents are read back; all are counted.
const maxSampledProducts = 10_000

// hasAllProducts reports whether sink has accepted at least as many writes as the workload has products.
func (t *trial) hasAllProducts(ctx context.Context, sink string) (bool, error) {
	if sink == "qdrant" {
		info, err := t.qdrant.GetCollectionInfo(ctx, t.name)
		return int(info.GetPointsCount()) >= len(t.work.latestEvents), err
	}
	var stats struct {
		All struct {
			Primaries struct {
				Indexing struct {
					Total int `json:"index_total"`
				}
			}
		} `json:"_all"`
	}
	err := t.callOpenSearchJSON(ctx, http.MethodGet, t.name+"/_stats/indexing?filter_path=_all.primaries.indexing.index_total", "", &stats)
	return stats.All.Primaries.Indexing.Total >= len(t.work.latestEvents), err
}

func (t *trial) callOpenSearchJSON(ctx context.Context, method, path, body string, reply any) error {
	text, err := t.callOpenSearch(ctx, method, path, body)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, reply)
}

// countStaleProducts returns how many sampled products do not have their latest content. It
// returns an error unless sink contains every product.
func (t *trial) countStaleProducts(ctx context.Context, sink string) (stale int, err error) {
	count, countStale := t.countDocuments, t.countStaleDocuments
	if sink == "qdrant" {
		count, countStale = t.countPoints, t.countStalePoints
	}
	products := len(t.work.latestEvents)
	if storedCount, err := count(ctx); err != nil {
		return 0, err
	} else if storedCount != products {
		return 0, fmt.Errorf("%s contains %d of %d products", sink, storedCount, products)
	}
	var sample []int
	for product := 0; product < products; product += 1 + (products-1)/maxSampledProducts {
		sample = append(sample, product)
	}
	for chunk := range slices.Chunk(sample, 1000) {
		found, err := countStale(ctx, chunk)
		if err != nil {
			return 0, err
		}
		stale += found
	}
	return stale, nil
}

func (t *trial) countDocuments(ctx context.Context) (int, error) {
	if _, err := t.callOpenSearch(ctx, http.MethodPost, t.name+"/_refresh", ""); err != nil {
		return 0, err
	}
	var reply struct{ Count int }
	err := t.callOpenSearchJSON(ctx, http.MethodGet, t.name+"/_count", "", &reply)
	return reply.Count, err
}

func (t *trial) countPoints(ctx context.Context) (int, error) {
	count, err := t.qdrant.Count(ctx, &qdrant.CountPoints{CollectionName: t.name, Exact: new(true)})
	return int(count), err
}

type indexedDocument struct {
	Name        string `json:"product_name"`
	Description string
	Tags        []string
}

func (t *trial) countStaleDocuments(ctx context.Context, products []int) (stale int, err error) {
	ids := make([]string, len(products))
	for i, product := range products {
		ids[i] = formatProductID(product)
	}
	request, _ := json.Marshal(map[string][]string{"ids": ids})
	var reply struct {
		Docs []struct {
			Source indexedDocument `json:"_source"`
		}
	}
	if err := t.callOpenSearchJSON(ctx, http.MethodPost, t.name+"/_mget", string(request), &reply); err != nil {
		return 0, err
	}
	for i, product := range products {
		var expected indexedDocument
		head, _ := t.work.encodeParts(t.work.latestEvents[product])
		if err := json.Unmarshal(append(head, "]}"...), &expected); err != nil {
			return 0, err
		}
		if got := reply.Docs[i].Source; got.Name != expected.Name || got.Description != expected.Description || !slices.Equal(got.Tags, expected.Tags) {
			stale++
		}
	}
	return stale, nil
}

func (t *trial) countStalePoints(ctx context.Context, products []int) (stale int, err error) {
	ids, events := make([]*qdrant.PointId, len(products)), map[string]int{}
	for i, product := range products {
		ids[i], events[formatProductID(product)] = qdrant.NewID(formatProductID(product)), t.work.latestEvents[product]
	}
	points, err := t.qdrant.Get(ctx, &qdrant.GetPoints{
		CollectionName: t.name, Ids: ids, WithPayload: qdrant.NewWithPayload(true), WithVectors: qdrant.NewWithVectors(true),
	})
	stale = len(products)
	for _, point := range points {
		event := events[point.GetId().GetUuid()]
		sameVector := slices.EqualFunc(point.GetVectors().GetVector().GetDense().GetData(), t.work.getVector(event),
			func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 })
		if sameVector && point.GetPayload()["product_name"].GetStringValue() == t.work.formatName(event) {
			stale--
		}
	}
	return stale, err
}
