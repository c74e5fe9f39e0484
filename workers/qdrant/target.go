package qdrant

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"uuid"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"indexrelay/internal/apperror"
	"indexrelay/workers"
)

// identityKey is the collection metadata key that distinguishes a collection from a later one with the same name.
const identityKey = "relay_identity"

// collection has the target's parameters that a write needs.
type collection struct {
	vectorSize int
	vector     *qdrant.VectorParams
}

// ReadTargetID implements workers.Sink. It writes nothing.
func (s *Sink) ReadTargetID(ctx context.Context) (string, error) {
	if err := s.checkVersion(ctx); err != nil {
		return "", err
	}
	info, err := s.readCollection(ctx, s.spec.Target)
	if info == nil {
		return "", err
	}
	config := info.GetConfig()
	vectors := config.GetParams().GetVectorsConfig()
	params := findVectorParams(vectors, getVectorName(s.spec))
	if params == nil {
		return "", apperror.NewConfigError("collection %q has no vector named %q; set QDRANT_VECTOR_NAME to one of %q, or leave it unset for an unnamed vector",
			s.spec.Target, getVectorName(s.spec), slices.Sorted(maps.Keys(vectors.GetParamsMap().GetMap())))
	}
	s.collection.Store(&collection{vectorSize: int(params.GetSize()), vector: params})

	if identity := config.GetMetadata()[identityKey].GetStringValue(); identity != "" {
		return identity, nil
	}
	// Until AssignIdentity succeeds, a later collection with the same name has the same identity.
	name, err := s.resolveCollection(ctx)
	return "unmarked " + name, s.wrapError(err)
}

// findVectorParams returns nil if the collection has no such vector.
func findVectorParams(vectors *qdrant.VectorsConfig, name string) *qdrant.VectorParams {
	if params := vectors.GetParamsMap().GetMap()[name]; params != nil || name != "" {
		return params
	}
	return vectors.GetParams()
}

func (s *Sink) buildVectorsConfig(params *qdrant.VectorParams) *qdrant.VectorsConfig {
	if getVectorName(s.spec) == "" {
		return qdrant.NewVectorsConfig(params)
	}
	return qdrant.NewVectorsConfigMap(map[string]*qdrant.VectorParams{getVectorName(s.spec): params})
}

// selectVectorSize returns the vector size of a new collection, or 0 if neither the settings nor the events determine it.
func (s *Sink) selectVectorSize(ctx context.Context) (int, error) {
	if s.config.VectorSize != 0 {
		return s.config.VectorSize, nil
	}
	counts, err := s.sizer.CountVectorSizes(ctx, getVectorField(s.spec))
	if len(counts) == 0 {
		return 0, err
	}
	return counts[0].Size, nil
}

// getReplicationFactor returns nil unless QDRANT_REPLICATION_FACTOR is set.
func (s *Sink) getReplicationFactor() *uint32 {
	if s.config.ReplicationFactor == 0 {
		return nil
	}
	return new(s.config.ReplicationFactor)
}

func newIdentity() map[string]*qdrant.Value {
	return map[string]*qdrant.Value{identityKey: qdrant.NewValueString(uuid.New().String())}
}

// resolveCollection returns the collection that the target is an alias of, or the target itself if it is not an alias.
func (s *Sink) resolveCollection(ctx context.Context) (string, error) {
	aliases, err := s.client.Collections().ListAliases(ctx, &qdrant.ListAliasesRequest{})
	for _, alias := range aliases.GetAliases() {
		if alias.GetAliasName() == s.spec.Target {
			return alias.GetCollectionName(), nil
		}
	}
	return s.spec.Target, err
}

// checkVersion rejects a server that would silently ignore the fence.
func (s *Sink) checkVersion(ctx context.Context) error {
	health, err := s.client.Qdrant().HealthCheck(ctx, &qdrant.HealthCheckRequest{})
	if err != nil {
		return s.wrapError(err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(health.GetVersion(), "%d.%d", &major, &minor); err != nil || major < 1 || major == 1 && minor < 16 {
		return apperror.NewConfigError("QDRANT_URL points at Qdrant %q; conditional writes need 1.16 or later", health.GetVersion())
	}
	return nil
}

// CreateInitialTarget implements workers.Sink. The collection's name is fixed, so concurrent workers create only one.
func (s *Sink) CreateInitialTarget(ctx context.Context) error {
	return s.CreateInitialTargetAs(ctx, workers.FormatConcreteName(s.spec.Target, 1))
}

// CreateInitialTargetAs implements workers.Rebuilder.
func (s *Sink) CreateInitialTargetAs(ctx context.Context, name string) error {
	size, err := s.selectVectorSize(ctx)
	if err != nil {
		return err
	} else if size == 0 {
		return fmt.Errorf("%w, or immediately with QDRANT_VECTOR_SIZE", workers.ErrDimensionUnknown)
	}
	metadata := newIdentity()
	metadata[sizeInferredKey] = qdrant.NewValueBool(s.config.VectorSize == 0)
	_, err = s.client.Collections().Create(ctx, &qdrant.CreateCollection{
		CollectionName: name, Metadata: metadata, ReplicationFactor: s.getReplicationFactor(),
		VectorsConfig: s.buildVectorsConfig(&qdrant.VectorParams{Size: uint64(size), Distance: s.distance}),
	})
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return s.wrapError(err)
	}
	return s.SetAlias(ctx, name)
}
