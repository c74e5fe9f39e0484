package sinktest_test

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"sync"
	"testing"

	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
	"indexrelay/workers/sinktest"
)

func TestRun_SinkWithNoCapabilities(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(*testing.T) sinktest.Target { return &memorySink{} })
}

// memorySink is both the smallest conforming sink and its own sinktest.Target.
type memorySink struct {
	mu             sync.Mutex
	identity       string
	items          map[string]storedItem
	isDisconnected bool
}

type storedItem struct {
	Name        string `json:"product_name"`
	Description string `json:"description"`
	fence       int64
}

func (s *memorySink) Spec() registry.SinkSpec {
	return registry.SinkSpec{Name: "memory", Kind: "memory", Target: "products", Fields: sinktest.ListFields()}
}

func (s *memorySink) Capabilities() workers.Capabilities  { return workers.Capabilities{} }
func (s *memorySink) NeedsEmbedding() bool                { return false }
func (s *memorySink) CheckAdoption(context.Context) error { return nil }
func (s *memorySink) Close() error                        { return nil }

func (s *memorySink) ReadTargetID(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isDisconnected {
		return "", errors.New("disconnected")
	}
	return s.identity, ctx.Err()
}

func (s *memorySink) CreateInitialTarget(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.identity == "" {
		s.identity, s.items = rand.Text(), map[string]storedItem{}
	}
	return nil
}

func (s *memorySink) WriteItems(ctx context.Context, fence int64, items []outbox.Item) ([]*workers.Failure, *workers.Failure) {
	if identity, err := s.ReadTargetID(ctx); err != nil || identity == "" {
		return nil, &workers.Failure{Class: workers.ErrorUnavailable, Cause: "the target is unavailable"}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := make([]*workers.Failure, len(items))
	for i, item := range items {
		stored := storedItem{fence: fence}
		if s.items[item.ProductID].fence > fence {
			continue
		} else if item.Deleted {
			delete(s.items, item.ProductID)
		} else if err := json.Unmarshal(item.Document, &stored); err != nil {
			failures[i] = workers.NewDamagedDocumentFailure(err)
		} else {
			s.items[item.ProductID] = stored
		}
	}
	return failures, nil
}

func (s *memorySink) OpenSink() workers.Sink { return s }
func (s *memorySink) Exists() bool           { return s.identity != "" }
func (s *memorySink) Drop()                  { s.identity, s.items = "", nil }
func (s *memorySink) Disconnect()            { s.isDisconnected = true }

func (s *memorySink) ReadFields(productID string) map[string]string {
	stored, found := s.items[productID]
	if !found {
		return nil
	}
	fields := map[string]string{"product_name": stored.Name}
	if stored.Description != "" {
		fields["description"] = stored.Description
	}
	return fields
}

func (s *memorySink) NewInvalidItem(productID, text string) outbox.Item {
	return outbox.Item{ProductID: productID, Document: fmt.Appendf(nil, `{"product_name":[%q]}`, text)}
}
