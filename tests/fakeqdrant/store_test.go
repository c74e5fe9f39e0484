package fakeqdrant

import (
	"errors"
	"testing"

	"github.com/qdrant/go-client/qdrant"
)

func TestOpenStore_TruncatesPartialJournalEntry(t *testing.T) {
	dir := t.TempDir()
	for i, name := range []string{"first", "second", "third"} {
		s, err := openStore(dir)
		if err != nil {
			t.Fatal(err)
		}
		if len(s.collections) != i {
			t.Fatalf("%d collections after %d crashes", len(s.collections), i)
		}
		commitErr := s.commit(&qdrant.CreateCollection{CollectionName: name})
		_, partialWriteErr := s.journal.Write([]byte{0, 0, 0, 9, 1, 2})
		if err := errors.Join(commitErr, partialWriteErr, s.journal.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
