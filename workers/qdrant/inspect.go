package qdrant

import (
	"context"
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"math"
	"strings"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/workers"
)

const scanPageSize = 4096

// fetchPoints returns a point or nil for each id.
func (s *Sink) fetchPoints(ctx context.Context, ids []*qdrant.PointId) ([]*qdrant.RetrievedPoint, error) {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	reply, err := s.client.Points().Get(ctx, &qdrant.GetPoints{
		CollectionName: s.spec.Target, Ids: ids, WithPayload: qdrant.NewWithPayload(true), WithVectors: qdrant.NewWithVectors(true),
	})
	if err != nil {
		return nil, s.wrapError(err)
	}
	found := make(map[string]*qdrant.RetrievedPoint, len(ids))
	for _, point := range reply.GetResult() {
		found[formatPointID(point.GetId())] = point
	}
	points := make([]*qdrant.RetrievedPoint, len(ids))
	for i, id := range ids {
		points[i] = found[formatPointID(id)]
	}
	return points, nil
}

// ScanEntries implements workers.Inspector.
func (s *Sink) ScanEntries(ctx context.Context, visit func([]workers.Entry) error) error {
	request := &qdrant.ScrollPoints{
		CollectionName: s.spec.Target, Limit: new(uint32(scanPageSize)), WithPayload: qdrant.NewWithPayloadInclude("product_id", FenceKey),
	}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
		page, err := s.client.Points().Scroll(pageCtx, request)
		cancel()
		if err != nil && strings.Contains(err.Error(), "Limit exceeded") && *request.Limit > 1 {
			*request.Limit /= 2 // strict mode limits the page size
			continue
		} else if err != nil {
			return s.wrapError(err)
		}
		entries := make([]workers.Entry, len(page.GetResult()))
		for i, point := range page.GetResult() {
			entries[i] = convertToEntry(point)
		}
		if err := visit(entries); err != nil || page.GetNextPageOffset() == nil {
			return err
		}
		request.Offset = page.GetNextPageOffset()
	}
}

// RemoveEntries implements workers.Inspector.
func (s *Sink) RemoveEntries(ctx context.Context, fence int64, entries []workers.Entry) error {
	failure := s.deletePoints(ctx, fence, buildPointIDs(entries))
	if half := len(entries) / 2; failure != nil && failure.Class == workers.ErrorPermanent && half > 0 {
		if err := s.RemoveEntries(ctx, fence, entries[:half]); err != nil {
			return err
		}
		return s.RemoveEntries(ctx, fence, entries[half:])
	} else if failure != nil {
		return failure
	}
	return nil
}

// getStoredVector returns the sink's vector, and how many vectors the point has.
func (s *Sink) getStoredVector(point *qdrant.RetrievedPoint) (vector []float32, count int) {
	if unnamed := point.GetVectors().GetVector(); unnamed != nil {
		return unnamed.GetDenseVector().GetData(), 1
	}
	named := point.GetVectors().GetVectors().GetVectors()
	return named[getVectorName(s.spec)].GetDenseVector().GetData(), len(named)
}

// ExportEntries implements workers.Exporter.
func (s *Sink) ExportEntries(ctx context.Context, entries []workers.Entry) ([]*workers.Content, error) {
	points, err := s.fetchPoints(ctx, buildPointIDs(entries))
	if err != nil {
		return nil, err
	}
	contents := make([]*workers.Content, len(points))
	for i, point := range points {
		if point == nil {
			continue
		}
		contents[i] = &workers.Content{Fields: map[string]jsontext.Value{}}
		for key, value := range point.GetPayload() {
			if text := appendJSON(nil, value); key != FenceKey && text.Kind() != 'n' {
				contents[i].Fields[key] = text
			}
		}
		vector, _ := s.getStoredVector(point)
		if getVectorField(s.spec) != "" {
			contents[i].Fields[getVectorField(s.spec)], _ = json.Marshal(vector) // fails for NaN, which the import then reports
		}
		for _, x := range vector {
			contents[i].Embedding = binary.LittleEndian.AppendUint32(contents[i].Embedding, math.Float32bits(x))
		}
	}
	return contents, nil
}
