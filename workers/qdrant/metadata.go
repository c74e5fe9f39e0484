package qdrant

import (
	"context"
	"errors"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"indexrelay/workers"
)

// ReadMetadata implements workers.MetadataStore with the collection's metadata.
func (s *Sink) ReadMetadata(ctx context.Context) (workers.Metadata, error) {
	info, err := s.client.Collections().Get(ctx, &qdrant.GetCollectionInfoRequest{CollectionName: s.spec.Target})
	if err != nil {
		return workers.Metadata{}, s.wrapError(err)
	}
	metadata := workers.Metadata{Values: map[string]string{}, Server: s.client.Conn().Target()}
	for key, value := range info.GetResult().GetConfig().GetMetadata() {
		if text := value.GetStringValue(); text != "" {
			metadata.Values[key] = text
		}
	}
	return metadata, nil
}

// UpdateMetadata implements workers.MetadataStore.
func (s *Sink) UpdateMetadata(ctx context.Context, changes map[string]string) error {
	values := make(map[string]*qdrant.Value, len(changes))
	for key, text := range changes {
		if values[key] = qdrant.NewValueString(text); text == "" {
			values[key] = qdrant.NewValueNull()
		}
	}
	return s.mergeMetadata(ctx, values)
}

func (s *Sink) mergeMetadata(ctx context.Context, values map[string]*qdrant.Value) error {
	name, err := s.resolveCollection(ctx) // an update does not follow an alias
	if err == nil {
		_, err = s.client.Collections().Update(ctx, &qdrant.UpdateCollection{CollectionName: name, Metadata: values})
	}
	if status.Code(err) == codes.PermissionDenied {
		return workers.ErrKeyScoped
	}
	return s.wrapError(err)
}

// AssignIdentity implements workers.IdentityAssigner.
func (s *Sink) AssignIdentity(ctx context.Context) (bool, error) {
	metadata, err := s.ReadMetadata(ctx)
	if err != nil || metadata.Values[identityKey] != "" {
		return false, err
	}
	if err = s.mergeMetadata(ctx, newIdentity()); errors.Is(err, workers.ErrMetadataForbidden) {
		return false, nil
	}
	return err == nil, err
}

// SampleFences implements workers.MetadataStore.
func (s *Sink) SampleFences(ctx context.Context) ([]int64, error) {
	points, err := s.samplePoints(ctx)
	fences := make([]int64, len(points))
	for i, point := range points {
		fences[i] = convertToEntry(point).Fence
	}
	return fences, s.wrapError(err)
}
