package testenv_test

import (
	"net/http"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"github.com/jackc/pgx/v5"
	"github.com/qdrant/go-client/qdrant"

	"indexrelay/tests/testenv"
)

func TestCleanup_RemovesIndexCollectionAndDatabase(t *testing.T) {
	var name, database string
	t.Run("CreateResources", func(t *testing.T) {
		name, database = testenv.NewTargetName(t)+"_1", testenv.CreateDatabase(t)
		if status, reply := testenv.CallOpenSearch(t, http.MethodPut, name, `{"settings": {"index.blocks.write": true}}`); status != http.StatusOK {
			t.Fatalf("%s", reply)
		}
		if err := testenv.NewQdrantClient(t).CreateCollection(t.Context(), &qdrant.CreateCollection{CollectionName: name}); err != nil {
			t.Fatal(err)
		}
		// Left open, as a killed process's would be.
		if _, err := pgx.Connect(t.Context(), database); err != nil {
			t.Fatal(err)
		}
	})
	if status, _ := testenv.CallOpenSearch(t, http.MethodHead, name, ""); status != http.StatusNotFound {
		t.Errorf("the index: status %d", status)
	}
	if exists, err := testenv.NewQdrantClient(t).CollectionExists(t.Context(), name); exists || err != nil {
		t.Errorf("the collection: exists %t, %v", exists, err)
	}
	if _, err := pgx.Connect(t.Context(), database); err == nil {
		t.Error("the database still exists")
	}
}

func TestTopic_PublishesWithAndWithoutOrderingKey(t *testing.T) {
	ids := testenv.NewTopic(t).PublishMessages(t, &pubsub.Message{Data: []byte("a"), OrderingKey: "k"}, &pubsub.Message{Data: []byte("b")})
	if len(ids) != 2 || ids[0] == ids[1] {
		t.Errorf("ids %q", ids)
	}
}
