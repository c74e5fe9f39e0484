package fakeqdrant

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// store is the in-memory state, with a journal of the requests that produced it.
type store struct {
	mu          sync.Mutex
	collections map[string]*collection
	aliases     map[string]string
	journal     *os.File
}

// headerSize is the length prefix of a journal entry.
const headerSize = 4

func openStore(dir string) (*store, error) {
	journal, err := os.OpenFile(filepath.Join(dir, "journal"), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	s := &store{collections: map[string]*collection{}, aliases: map[string]string{}, journal: journal}
	if err := s.replayJournal(); err != nil {
		journal.Close()
		return nil, fmt.Errorf("replay %s: %w", journal.Name(), err)
	}
	return s, nil
}

func (s *store) replayJournal() error {
	var validLength int64
	for {
		entry, err := readEntry(s.journal)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			// A kill during a write leaves a partial entry, which was never acknowledged.
			return s.journal.Truncate(validLength)
		}
		if err != nil {
			return err
		}
		var wrapped anypb.Any
		if err := proto.Unmarshal(entry, &wrapped); err != nil {
			return err
		}
		request, err := wrapped.UnmarshalNew()
		if err != nil {
			return err
		}
		if err := s.apply(request); err != nil {
			return err
		}
		validLength += headerSize + int64(len(entry))
	}
}

func readEntry(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	entry := make([]byte, size)
	_, err := io.ReadFull(r, entry)
	return entry, err
}

// commit applies a request and journals it. The caller holds the lock. There
// is no fsync: the page cache outlives a killed process.
func (s *store) commit(request proto.Message) error {
	wrapped, err := anypb.New(request)
	if err != nil {
		return err
	}
	entry, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, headerSize), wrapped)
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(entry, uint32(len(entry)-headerSize))
	if err := s.apply(request); err != nil {
		return err
	}
	if _, err := s.journal.Write(entry); err != nil {
		return status.Errorf(codes.Internal, "Service internal error: %v", err)
	}
	return nil
}

// apply changes the state atomically. It depends only on the state and the
// request, so that replaying the journal reproduces the state.
func (s *store) apply(request proto.Message) error {
	switch r := request.(type) {
	case *qdrant.CreateCollection:
		return s.createCollection(r)
	case *qdrant.DeleteCollection:
		s.dropCollection(r.GetCollectionName())
		return nil
	case *qdrant.ChangeAliases:
		return s.changeAliases(r)
	case *qdrant.UpdateCollection:
		return applyTo(s, r, (*collection).update)
	case *qdrant.CreateFieldIndexCollection:
		return applyTo(s, r, (*collection).createFieldIndex)
	case *qdrant.UpsertPoints:
		return applyTo(s, r, (*collection).upsert)
	case *qdrant.DeletePoints:
		return applyTo(s, r, (*collection).delete)
	}
	return newUnsupportedError(string(proto.MessageName(request)))
}

// collectionRequest is a request that names a collection or an alias.
type collectionRequest interface {
	proto.Message
	GetCollectionName() string
}

func applyTo[R collectionRequest](s *store, request R, change func(*collection, R) error) error {
	c, err := s.findCollection(request.GetCollectionName())
	if err != nil {
		return err
	}
	return change(c, request)
}

// withCollection calls handle with the request's collection, under the lock.
func withCollection[Reply any](s *store, request collectionRequest, handle func(*collection) (*Reply, error)) (*Reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.findCollection(request.GetCollectionName())
	if err != nil {
		return nil, err
	}
	return handle(c)
}

func (s *store) findCollection(name string) (*collection, error) {
	if target, ok := s.aliases[name]; ok {
		name = target
	}
	if c, ok := s.collections[name]; ok {
		return c, nil
	}
	return nil, newNotFoundError(name)
}

func newNotFoundError(name string) error {
	return status.Errorf(codes.NotFound, "Not found: Collection `%s` doesn't exist!", name)
}

func newAlreadyExistsError(name string) error {
	return status.Errorf(codes.AlreadyExists, "Wrong input: Collection `%s` already exists!", name)
}
