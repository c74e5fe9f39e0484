package fakeqdrant

import (
	"context"
	"maps"
	"slices"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const maxDimensions = 65536

type collection struct {
	config      *qdrant.CollectionConfig
	vectors     map[string]*qdrant.VectorParams // the unnamed vector is under ""
	indexes     map[string]qdrant.FieldType
	points      map[pointID]point
	rateLimiter writeRateLimiter
}

type collectionService struct {
	qdrant.UnimplementedCollectionsServer
	*store
}

func (s collectionService) commitChange(request proto.Message) (*qdrant.CollectionOperationResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &qdrant.CollectionOperationResponse{Result: true}, s.commit(request)
}

func (s collectionService) Create(_ context.Context, r *qdrant.CreateCollection) (*qdrant.CollectionOperationResponse, error) {
	return s.commitChange(r)
}

func (s collectionService) Update(_ context.Context, r *qdrant.UpdateCollection) (*qdrant.CollectionOperationResponse, error) {
	return s.commitChange(r)
}

func (s collectionService) UpdateAliases(_ context.Context, r *qdrant.ChangeAliases) (*qdrant.CollectionOperationResponse, error) {
	return s.commitChange(r)
}

func (s collectionService) Delete(_ context.Context, r *qdrant.DeleteCollection) (*qdrant.CollectionOperationResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, existed := s.collections[r.GetCollectionName()]
	return &qdrant.CollectionOperationResponse{Result: existed}, s.commit(r)
}

func (s collectionService) Get(_ context.Context, r *qdrant.GetCollectionInfoRequest) (*qdrant.GetCollectionInfoResponse, error) {
	return withCollection(s.store, r, func(c *collection) (*qdrant.GetCollectionInfoResponse, error) {
		schema := map[string]*qdrant.PayloadSchemaInfo{}
		for field, kind := range c.indexes {
			// PayloadSchemaType is FieldType with an extra leading "unknown" value.
			schema[field] = &qdrant.PayloadSchemaInfo{DataType: qdrant.PayloadSchemaType(kind + 1)}
		}
		return &qdrant.GetCollectionInfoResponse{Result: &qdrant.CollectionInfo{
			Status:          qdrant.CollectionStatus_Green,
			OptimizerStatus: &qdrant.OptimizerStatus{Ok: true},
			Config:          proto.CloneOf(c.config), // the reply is encoded outside the lock
			PayloadSchema:   schema,
			PointsCount:     new(uint64(len(c.points))),
		}}, nil
	})
}

func (s collectionService) CollectionExists(_ context.Context, r *qdrant.CollectionExistsRequest) (*qdrant.CollectionExistsResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.findCollection(r.GetCollectionName())
	return &qdrant.CollectionExistsResponse{Result: &qdrant.CollectionExists{Exists: err == nil}}, nil
}

func (s collectionService) List(context.Context, *qdrant.ListCollectionsRequest) (*qdrant.ListCollectionsResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := &qdrant.ListCollectionsResponse{}
	for _, name := range slices.Sorted(maps.Keys(s.collections)) {
		reply.Collections = append(reply.Collections, &qdrant.CollectionDescription{Name: name})
	}
	return reply, nil
}

func (s collectionService) ListAliases(context.Context, *qdrant.ListAliasesRequest) (*qdrant.ListAliasesResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := &qdrant.ListAliasesResponse{}
	for _, alias := range slices.Sorted(maps.Keys(s.aliases)) {
		reply.Aliases = append(reply.Aliases, &qdrant.AliasDescription{AliasName: alias, CollectionName: s.aliases[alias]})
	}
	return reply, nil
}

func (s collectionService) ListCollectionAliases(ctx context.Context, r *qdrant.ListCollectionAliasesRequest) (*qdrant.ListAliasesResponse, error) {
	reply, err := s.ListAliases(ctx, nil)
	if err != nil {
		return nil, err
	}
	reply.Aliases = slices.DeleteFunc(reply.Aliases, func(a *qdrant.AliasDescription) bool {
		return a.GetCollectionName() != r.GetCollectionName()
	})
	return reply, nil
}

func (s *store) createCollection(r *qdrant.CreateCollection) error {
	name := r.GetCollectionName()
	vectors := r.GetVectorsConfig().GetParamsMap().GetMap()
	if unnamed := r.GetVectorsConfig().GetParams(); unnamed != nil {
		vectors = map[string]*qdrant.VectorParams{"": unnamed}
	}
	for _, params := range vectors {
		if size := params.GetSize(); size < 1 || size > maxDimensions {
			return newInvalidArgumentError("size: value %d invalid, must be from 1 to %d", size, maxDimensions)
		}
		if params.GetDistance() == qdrant.Distance_UnknownDistance {
			return newInvalidArgumentError("Malformed distance parameter: UnknownDistance")
		}
	}
	if _, ok := s.collections[name]; ok {
		return newAlreadyExistsError(name)
	}
	if _, ok := s.aliases[name]; ok {
		return newInvalidArgumentError("Can't create collection with name %s. Alias with the same name already exists", name)
	}
	c := &collection{
		config: &qdrant.CollectionConfig{Params: &qdrant.CollectionParams{
			ShardNumber: 1, VectorsConfig: r.GetVectorsConfig(), SparseVectorsConfig: r.GetSparseVectorsConfig(),
			ShardingMethod: r.ShardingMethod, ReplicationFactor: new(max(r.GetReplicationFactor(), 1)),
			WriteConsistencyFactor: new(max(r.GetWriteConsistencyFactor(), 1)),
		}},
		vectors: vectors,
		indexes: map[string]qdrant.FieldType{},
		points:  map[pointID]point{},
	}
	s.collections[name] = c
	return c.update(&qdrant.UpdateCollection{StrictModeConfig: r.GetStrictModeConfig(), Metadata: r.GetMetadata()})
}

func (c *collection) update(r *qdrant.UpdateCollection) error {
	hadMetadata := len(c.config.GetMetadata()) > 0
	proto.Merge(c.config, &qdrant.CollectionConfig{StrictModeConfig: r.GetStrictModeConfig(), Metadata: r.GetMetadata()})
	// A null removes its key, except in a collection's first metadata, which Qdrant stores as given.
	for key, value := range r.GetMetadata() {
		if _, null := value.GetKind().(*qdrant.Value_NullValue); null && hadMetadata {
			delete(c.config.Metadata, key)
		}
	}
	if r.GetStrictModeConfig() != nil {
		c.rateLimiter = writeRateLimiter{}
	}
	return nil
}

func (s *store) dropCollection(name string) {
	delete(s.collections, name)
	maps.DeleteFunc(s.aliases, func(_, target string) bool { return target == name })
}

func (s *store) changeAliases(r *qdrant.ChangeAliases) error {
	aliases := maps.Clone(s.aliases)
	for _, operation := range r.GetActions() {
		switch action := operation.GetAction().(type) {
		case *qdrant.AliasOperations_CreateAlias:
			alias, target := action.CreateAlias.GetAliasName(), action.CreateAlias.GetCollectionName()
			if _, ok := s.collections[target]; !ok {
				return newNotFoundError(target)
			}
			if _, ok := s.collections[alias]; ok {
				return newAlreadyExistsError(alias)
			}
			aliases[alias] = target
		case *qdrant.AliasOperations_DeleteAlias:
			delete(aliases, action.DeleteAlias.GetAliasName())
		case *qdrant.AliasOperations_RenameAlias:
			old := action.RenameAlias.GetOldAliasName()
			target, ok := aliases[old]
			if !ok {
				return status.Errorf(codes.NotFound, "Not found: Alias %s does not exists!", old)
			}
			delete(aliases, old)
			aliases[action.RenameAlias.GetNewAliasName()] = target
		}
	}
	s.aliases = aliases
	return nil
}
