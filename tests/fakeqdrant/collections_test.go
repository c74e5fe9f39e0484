package fakeqdrant_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"

	"indexrelay/tools/devserver"
)

func TestCreateCollection_RejectsInvalidRequests(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	f.requireNoError(f.client.CreateAlias(t.Context(), f.name+"_alias", f.name))
	f.assertError(f.createCollection(f.name, newDefaultConfig()), codes.AlreadyExists, "already exists")
	f.assertError(f.createCollection(f.name+"_alias", newDefaultConfig()), codes.InvalidArgument, "Alias with the same name")
	f.assertError(f.createCollection(f.name+"_wide", newVectorConfig(65537, qdrant.Distance_Cosine)), codes.InvalidArgument, "65536")
}

func TestAlias_IsRepointedAndDeletedWithCollection(t *testing.T) {
	f := newFixture(t, newDefaultConfig())
	second, alias := f.withName(f.name+"_second"), f.withName(f.name+"_alias")
	f.requireNoError(f.createCollection(second.name, newVectorConfig(3, qdrant.Distance_Dot)))
	f.assertError(f.client.CreateAlias(t.Context(), second.name, f.name), codes.AlreadyExists, "already exists")
	f.assertError(f.client.CreateAlias(t.Context(), alias.name, f.name+"_missing"), codes.NotFound, "")

	f.requireNoError(f.client.CreateAlias(t.Context(), alias.name, f.name))
	f.requireNoError(f.client.CreateAlias(t.Context(), alias.name, second.name))
	if size := alias.getCollectionInfo().GetConfig().GetParams().GetVectorsConfig().GetParams().GetSize(); size != 3 || !alias.collectionExists() {
		t.Errorf("the alias was not repointed: size %d", size)
	}
	f.requireNoError(alias.upsert(nil, newPoint(1, "a", 1, 2, 3)))
	second.assertLabels(map[int]string{1: "a"})
	names, err := f.client.ListCollectionAliases(t.Context(), second.name)
	f.requireNoError(err)
	if !slices.Equal(names, []string{alias.name}) {
		t.Errorf("aliases: %v", names)
	}

	f.requireNoError(f.client.DeleteCollection(t.Context(), second.name))
	aliases, err := f.client.ListAliases(t.Context())
	f.requireNoError(err)
	if alias.collectionExists() || slices.ContainsFunc(aliases, func(a *qdrant.AliasDescription) bool { return a.GetAliasName() == alias.name }) {
		t.Error("the alias outlived its collection")
	}
}

func TestUpdateCollection_MergesMetadata(t *testing.T) {
	config := newDefaultConfig()
	config.Metadata = map[string]*qdrant.Value{"first": qdrant.NewValueString("a")}
	f := newFixture(t, config)
	f.requireNoError(f.client.UpdateCollection(t.Context(), &qdrant.UpdateCollection{
		CollectionName: f.name, Metadata: map[string]*qdrant.Value{"later": qdrant.NewValueString("b")},
	}))
	if got := f.getCollectionInfo().GetConfig().GetMetadata(); got["first"].GetStringValue() != "a" || got["later"].GetStringValue() != "b" {
		t.Errorf("metadata: %v", got)
	}
}

func newStrictFixture(t *testing.T, limits *qdrant.StrictModeConfig) fixture {
	t.Helper()
	f := newFixture(t, newDefaultConfig())
	limits.Enabled = new(true)
	f.requireNoError(f.client.UpdateCollection(t.Context(), &qdrant.UpdateCollection{CollectionName: f.name, StrictModeConfig: limits}))
	return f
}

func TestStrictMode_RequiresIndexOnlyForFencedDelete(t *testing.T) {
	f := newStrictFixture(t, &qdrant.StrictModeConfig{UnindexedFilteringUpdate: new(false)})
	f.requireNoError(f.upsert(newFenceFilter(fence), newFencedPoint(1, "a", fence)))
	f.assertError(f.deleteWithFence(fence, newID(1)), codes.InvalidArgument, "Index required")

	f.requireNoError(checkCompleted(f.client.CreateFieldIndex(t.Context(), &qdrant.CreateFieldIndexCollection{
		CollectionName: f.name, Wait: new(true), FieldName: "fence", FieldType: qdrant.FieldType_FieldTypeInteger.Enum(),
	})))
	if got := f.getCollectionInfo().GetPayloadSchema()["fence"].GetDataType(); got != qdrant.PayloadSchemaType_Integer {
		t.Errorf("the index is listed as %s", got)
	}
	f.requireNoError(f.deleteWithFence(fence, newID(1)))
	f.assertLabels(nil)
}

func newThreePoints() []*qdrant.PointStruct {
	return []*qdrant.PointStruct{newPoint(1, "a", 1, 0), newPoint(2, "b", 1, 0), newPoint(3, "c", 1, 0)}
}

func TestStrictMode_LimitsBatchSize(t *testing.T) {
	f := newStrictFixture(t, &qdrant.StrictModeConfig{UpsertMaxBatchsize: new(uint64(2))})
	f.assertError(f.upsert(newFenceFilter(fence), newThreePoints()...), codes.InvalidArgument, "Limit exceeded 3 > 2")
	f.requireNoError(f.upsert(newFenceFilter(fence), newThreePoints()[:2]...))
}

func TestStrictMode_LimitsWriteRate(t *testing.T) {
	f := newStrictFixture(t, &qdrant.StrictModeConfig{WriteRateLimit: new(uint32(2))})
	f.assertError(f.upsert(newFenceFilter(fence), newThreePoints()...), codes.ResourceExhausted, "split your request")
	f.requireNoError(f.upsert(newFenceFilter(fence), newThreePoints()[:1]...)) // each point is charged twice

	err := f.upsert(newFenceFilter(fence), newThreePoints()[:1]...)
	f.assertError(err, codes.Unknown, "rate limit exceeded")
	if limited, ok := errors.AsType[*qdrant.QdrantResourceExhaustedError](err); !ok || limited.RetryAfterS < 1 {
		t.Errorf("got %v, expected QdrantResourceExhaustedError with a retry time", err)
	}
}

// The fake has no REST port, but the client returns this error for any HTTP/1 response.
func TestClient_HTTPPortIsUnavailable(t *testing.T) {
	rest := httptest.NewServer(http.NotFoundHandler())
	defer rest.Close()
	client, err := devserver.DialQdrant(rest.URL)
	f := fixture{t, client, "products"}
	f.requireNoError(err)
	defer client.Close()
	// The message depends on which side closes the connection first.
	f.assertError(f.upsert(nil, newPoint(1, "a", 1, 0)), codes.Unavailable, "")
}

func TestStrictMode_LimitsScrollButNotGet(t *testing.T) {
	t.Parallel()
	config := newDefaultConfig()
	config.StrictModeConfig = &qdrant.StrictModeConfig{Enabled: new(true), MaxQueryLimit: new(uint32(2))}
	f := newFixture(t, config)
	_, err := f.client.Scroll(t.Context(), &qdrant.ScrollPoints{CollectionName: f.name, Limit: new(uint32(3))})
	f.assertError(err, codes.InvalidArgument, "Limit exceeded 3 > 2")
	_, err = f.client.Get(t.Context(), &qdrant.GetPoints{CollectionName: f.name, Ids: []*qdrant.PointId{newID(1), newID(2), newID(3)}})
	f.requireNoError(err)
}
