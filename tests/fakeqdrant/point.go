package fakeqdrant

import (
	"cmp"
	"maps"
	"slices"
	"uuid"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// pointID is a UUID in canonical form, or else a number.
type pointID struct {
	uuid string
	num  uint64
}

func parseID(id *qdrant.PointId) (pointID, error) {
	if num, ok := id.GetPointIdOptions().(*qdrant.PointId_Num); ok {
		return pointID{num: num.Num}, nil
	}
	parsed, err := uuid.Parse(id.GetUuid())
	if err != nil {
		return pointID{}, status.Errorf(codes.InvalidArgument, "Unable to parse UUID: %s", id.GetUuid())
	}
	return pointID{uuid: parsed.String()}, nil
}

// compare puts numbers before UUIDs, as a scroll does.
func (id pointID) compare(other pointID) int {
	return cmp.Or(cmp.Compare(id.uuid, other.uuid), cmp.Compare(id.num, other.num))
}

func (id pointID) toProto() *qdrant.PointId {
	if id.uuid == "" {
		return qdrant.NewIDNum(id.num)
	}
	return qdrant.NewIDUUID(id.uuid)
}

// point is immutable once stored, so responses may share its fields.
type point struct {
	id      pointID
	vectors map[string][]float32
	payload map[string]*qdrant.Value
}

func (c *collection) newPoint(input *qdrant.PointStruct) (point, error) {
	id, err := parseID(input.GetId())
	if err != nil {
		return point{}, err
	}
	if input.GetVectors() == nil {
		return point{}, newInvalidArgumentError("Expected some vectors")
	}
	vectors := input.GetVectors().GetVectors().GetVectors()
	if unnamed := input.GetVectors().GetVector(); unnamed != nil {
		vectors = map[string]*qdrant.Vector{"": unnamed}
	}
	p := point{id: id, vectors: map[string][]float32{}, payload: input.GetPayload()}
	for name, vector := range vectors {
		if vector.GetSparse() != nil || vector.GetMultiDense() != nil {
			return point{}, newUnsupportedError("sparse vectors or multivectors")
		}
		data := vector.GetDense().GetData()
		if data == nil {
			data = vector.GetData() //nolint:staticcheck // older clients still send it, and Qdrant accepts it
		}
		if p.vectors[name], err = c.prepareVector(name, data); err != nil {
			return point{}, err
		}
	}
	return p, nil
}

// findPoints returns the existing points among ids, without duplicates, in the order of ids.
func (c *collection) findPoints(ids []*qdrant.PointId) ([]point, error) {
	var found []point
	seen := map[pointID]bool{}
	for _, input := range ids {
		id, err := parseID(input)
		if err != nil {
			return nil, err
		}
		if p, ok := c.points[id]; ok && !seen[id] {
			seen[id] = true
			found = append(found, p)
		}
	}
	return found, nil
}

func (p point) selectPayload(selector *qdrant.WithPayloadSelector) map[string]*qdrant.Value {
	if selector.GetEnable() {
		return p.payload
	}
	payload := maps.Clone(p.payload)
	maps.DeleteFunc(payload, func(key string, _ *qdrant.Value) bool {
		if exclude := selector.GetExclude(); exclude != nil {
			return slices.Contains(exclude.GetFields(), key)
		}
		return !slices.Contains(selector.GetInclude().GetFields(), key)
	})
	return payload
}

func (p point) selectVectors(selector *qdrant.WithVectorsSelector) *qdrant.VectorsOutput {
	if !selector.GetEnable() && selector.GetInclude() == nil {
		return nil
	}
	named := map[string]*qdrant.VectorOutput{}
	for name, data := range p.vectors {
		if selector.GetEnable() || slices.Contains(selector.GetInclude().GetNames(), name) {
			named[name] = &qdrant.VectorOutput{Vector: &qdrant.VectorOutput_Dense{Dense: &qdrant.DenseVector{Data: data}}}
		}
	}
	if unnamed, ok := named[""]; ok && len(named) == 1 {
		return &qdrant.VectorsOutput{VectorsOptions: &qdrant.VectorsOutput_Vector{Vector: unnamed}}
	}
	return &qdrant.VectorsOutput{VectorsOptions: &qdrant.VectorsOutput_Vectors{Vectors: &qdrant.NamedVectorsOutput{Vectors: named}}}
}
