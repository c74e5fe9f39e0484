package qdrant

import (
	"context"
	"strings"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"indexrelay/outbox"
	"indexrelay/workers"
)

// WriteItems implements workers.Sink with one conditional upsert and one conditional delete.
func (s *Sink) WriteItems(ctx context.Context, fence int64, items []outbox.Item) ([]*workers.Failure, *workers.Failure) {
	target := s.collection.Load()
	if target == nil {
		return nil, &workers.Failure{Class: workers.ErrorUnavailable, Cause: workers.DescribeMissingTarget(s.spec.Target)}
	}
	failures := make([]*workers.Failure, len(items))
	encoder := s.newPointEncoder(fence, target)
	encoder.buffer = (*upsertBuffers.Get(estimateEncodedSize(items)))[:0]
	var upserted, deleted []int
	var deletedIDs []*qdrant.PointId
	for i, item := range items {
		if item.Deleted {
			id, _ := ComputePointID(item.ProductID)
			deleted, deletedIDs = append(deleted, i), append(deletedIDs, qdrant.NewID(id))
		} else if failures[i] = encoder.addPoint(item); failures[i] == nil {
			upserted = append(upserted, i)
		}
	}

	var failure *workers.Failure
	if len(upserted) > 0 {
		if failure = s.upsertPoints(ctx, fence, encoder, len(upserted)); failure != nil && failure.Class == workers.ErrorPermanent {
			return nil, failure
		}
		for _, i := range upserted {
			failures[i] = failure
		}
	}
	if len(deleted) > 0 {
		if failure = s.deletePoints(ctx, fence, deletedIDs); failure != nil && failure.Class == workers.ErrorPermanent {
			return nil, failure
		}
		for _, i := range deleted {
			failures[i] = failure
		}
	}
	return failures, nil
}

// matchHigherFence returns conditions that match the points that a later claim has written.
func matchHigherFence(fence int64) []*qdrant.Condition {
	return []*qdrant.Condition{qdrant.NewRange(FenceKey, &qdrant.Range{Gt: new(float64(fence))})}
}

// waitForResult is the wait parameter of a write. Without it, Qdrant neither syncs its log nor reports errors.
var waitForResult = new(true)

func (s *Sink) upsertPoints(ctx context.Context, fence int64, encoder *pointEncoder, pointCount int) *workers.Failure {
	request := &qdrant.UpsertPoints{CollectionName: s.spec.Target, Wait: waitForResult, UpdateFilter: &qdrant.Filter{MustNot: matchHigherFence(fence)}}
	buffer := mem.NewBuffer(new(encoder.buffer), &upsertBuffers)
	defer buffer.Free()
	reply, err := s.client.Points().Upsert(ctx, request, grpc.ForceCodecV2(appendingCodec{encoding.GetCodecV2(proto.Name), buffer}))
	return s.classifyWriteReply(reply, err, pointCount)
}

func (s *Sink) deletePoints(ctx context.Context, fence int64, ids []*qdrant.PointId) *workers.Failure {
	request := &qdrant.DeletePoints{CollectionName: s.spec.Target, Wait: waitForResult, Points: qdrant.NewPointsSelectorFilter(
		&qdrant.Filter{Must: []*qdrant.Condition{qdrant.NewHasID(ids...)}, MustNot: matchHigherFence(fence)})}
	reply, err := s.client.Points().Delete(ctx, request)
	// Strict mode, the default on Qdrant Cloud, filters only on indexed keys.
	if err != nil && strings.Contains(err.Error(), "Index required") {
		_, err = s.client.Points().CreateFieldIndex(ctx, &qdrant.CreateFieldIndexCollection{
			CollectionName: s.spec.Target, Wait: waitForResult, FieldName: FenceKey, FieldType: qdrant.FieldType_FieldTypeInteger.Enum(),
			FieldIndexParams: qdrant.NewPayloadIndexParamsInt(&qdrant.IntegerIndexParams{Lookup: new(false), Range: new(true)}),
		})
		if err != nil {
			return &workers.Failure{Class: workers.ErrorUnavailable, Cause: "strict mode needs an integer payload index on " + FenceKey, Detail: err.Error(), Reason: err.Error()}
		}
		reply, err = s.client.Points().Delete(ctx, request)
	}
	return s.classifyWriteReply(reply, err, len(ids))
}
