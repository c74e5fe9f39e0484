package qdrant

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/apperror"
	"indexrelay/outbox/registry"
)

// ResolveAlias implements workers.Rebuilder.
func (s *Sink) ResolveAlias(ctx context.Context) (string, error) {
	name, err := s.resolveCollection(ctx)
	if err != nil {
		return "", s.wrapError(err)
	}
	reply, err := s.client.Collections().CollectionExists(ctx, &qdrant.CollectionExistsRequest{CollectionName: name})
	if !reply.GetResult().GetExists() {
		return "", s.wrapError(err)
	}
	return name, nil
}

// Definition implements workers.Rebuilder.
func (s *Sink) Definition() string {
	definition := fmt.Sprintf("size %d, distance %q", s.config.VectorSize, strings.ToLower(s.config.Distance))
	if s.config.ReplicationFactor != 0 { // Postgres stores the text, so it is unchanged without the setting
		definition += fmt.Sprintf(", replication factor %d", s.config.ReplicationFactor)
	}
	return definition
}

// CreateTarget implements workers.Rebuilder.
func (s *Sink) CreateTarget(ctx context.Context, concrete string, old registry.SinkSpec) error {
	info, err := s.client.Collections().Get(ctx, &qdrant.GetCollectionInfoRequest{CollectionName: old.Concrete})
	if err != nil {
		return s.wrapError(err)
	}
	vectors := info.GetResult().GetConfig().GetParams().GetVectorsConfig()
	vector := cmp.Or(findVectorParams(vectors, getVectorName(old)), &qdrant.VectorParams{Distance: s.distance})
	vector.MultivectorConfig = nil // CheckAdoption would reject it
	if s.config.Distance != "" {
		vector.Distance = s.distance
	}
	size, err := s.selectVectorSize(ctx)
	switch {
	case err != nil:
		return err
	case size > 0:
		vector.Size = uint64(size)
	case getVectorField(s.spec) != getVectorField(old):
		return apperror.NewConfigError("no event has a vector in field %q; check QDRANT_VECTOR_FIELD, or set QDRANT_VECTOR_SIZE if such events will arrive later",
			cmp.Or(getVectorField(s.spec), "embedding"))
	}
	return s.createFromTemplate(ctx, concrete, info.GetResult(), vector, newIdentity())
}

// createFromTemplate creates a collection with old's shards, tuning and payload indexes, but none
// of its metadata. Under strict mode, readers' filters would fail without the indexes.
func (s *Sink) createFromTemplate(ctx context.Context, concrete string, old *qdrant.CollectionInfo, vector *qdrant.VectorParams, metadata map[string]*qdrant.Value) error {
	config := old.GetConfig()
	params := config.GetParams()
	replicationFactor, writeConsistency := cmp.Or(s.getReplicationFactor(), params.ReplicationFactor), params.WriteConsistencyFactor
	if replicationFactor != nil && params.GetWriteConsistencyFactor() > *replicationFactor {
		writeConsistency = replicationFactor
	}
	_, err := s.client.Collections().Create(ctx, &qdrant.CreateCollection{
		CollectionName: concrete, Metadata: metadata, VectorsConfig: s.buildVectorsConfig(vector),
		ShardNumber: &params.ShardNumber, Payload: params.GetPayload(),
		OnDiskPayload:     &params.OnDiskPayload, //nolint:staticcheck // servers before 1.19 have only this field
		ReplicationFactor: replicationFactor, WriteConsistencyFactor: writeConsistency,
		HnswConfig: config.GetHnswConfig(), OptimizersConfig: config.GetOptimizerConfig(), WalConfig: config.GetWalConfig(),
		QuantizationConfig: config.GetQuantizationConfig(), StrictModeConfig: config.GetStrictModeConfig(),
	})
	for field, index := range old.GetPayloadSchema() {
		if err != nil {
			break
		}
		_, err = s.client.Points().CreateFieldIndex(ctx, &qdrant.CreateFieldIndexCollection{
			CollectionName: concrete, Wait: waitForResult, FieldName: field, FieldIndexParams: index.GetParams(),
			FieldType: qdrant.FieldType(qdrant.FieldType_value["FieldType"+index.GetDataType().String()]).Enum(),
		})
	}
	return s.wrapError(err)
}

// SetAlias implements workers.Rebuilder. Creating an alias that exists moves it.
func (s *Sink) SetAlias(ctx context.Context, concrete string) error {
	_, err := s.client.Collections().UpdateAliases(ctx, &qdrant.ChangeAliases{
		Actions: []*qdrant.AliasOperations{qdrant.NewAliasCreate(s.spec.Target, concrete)},
	})
	return s.wrapError(err)
}

// DropTarget implements workers.Rebuilder.
func (s *Sink) DropTarget(ctx context.Context, concrete string) error {
	_, err := s.client.Collections().Delete(ctx, &qdrant.DeleteCollection{CollectionName: concrete})
	return s.wrapError(err)
}

// FormatAliasRequest implements workers.Rebuilder.
func (s *Sink) FormatAliasRequest(alias string) string {
	return fmt.Sprintf(`POST /collections/aliases {"actions":[{"create_alias":{"collection_name":%q,"alias_name":%q}}]}`, s.spec.Target, alias)
}
