package workers_test

import (
	"context"
	"encoding/json/jsontext"
	"log/slog"
	"sync"
	"testing"
	"time"

	"indexrelay/document"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
	"indexrelay/workers"
)

// nameCache is a minimal Sink, with no capabilities.
type nameCache struct {
	mu      sync.Mutex
	entries map[string]cachedName // nil until it is created
}

type cachedName struct {
	name  string
	fence int64
}

func (c *nameCache) Spec() registry.SinkSpec {
	return registry.SinkSpec{Name: "names", Kind: "cache", Target: "names", Fields: []string{"product_name"}}
}

func (c *nameCache) Capabilities() workers.Capabilities  { return workers.Capabilities{} }
func (c *nameCache) Close() error                        { return nil }
func (c *nameCache) NeedsEmbedding() bool                { return false }
func (c *nameCache) CheckAdoption(context.Context) error { return nil }

func (c *nameCache) ReadTargetID(context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		return "", nil
	}
	return "cache-id", nil
}

func (c *nameCache) CreateInitialTarget(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = map[string]cachedName{}
	return nil
}

func (c *nameCache) WriteItems(_ context.Context, fence int64, items []outbox.Item) ([]*workers.Failure, *workers.Failure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	failures := make([]*workers.Failure, len(items))
	var fields document.FieldReader
	for i, item := range items {
		var name string
		err := fields.VisitFields(item.Document, []string{"product_name"}, func(_ string, value jsontext.Value) { name = string(value) })
		switch {
		case c.entries[item.ProductID].fence > fence: // a later claim has written it
		case item.Deleted:
			delete(c.entries, item.ProductID)
		case err != nil:
			failures[i] = workers.NewDamagedDocumentFailure(err)
		case len(name) > 20:
			failures[i] = &workers.Failure{Class: workers.ErrorPermanent, Cause: "name too long"}
		default:
			c.entries[item.ProductID] = cachedName{name, fence}
		}
	}
	return failures, nil
}

func TestSupervisor_DeliversToSinkWithoutCapabilities(t *testing.T) {
	t.Parallel()
	fixture := New(t)
	fixture.Start("ingest")
	fixture.Publish(NewCatalogue(3, 1, "earlier")...)

	cache := &nameCache{}
	config := workers.Config{Lease: 30 * time.Second, MaxAttempts: 3, BatchSize: 100, Concurrency: 2}
	supervisor, err := workers.NewSupervisor(config, cache, fixture.Postgres, slog.New(slog.DiscardHandler))
	Must(t, err)
	stopped := make(chan error)
	go func() { stopped <- supervisor.Run(t.Context()) }()
	t.Cleanup(func() { Must(t, <-stopped) })
	fixture.WaitForDrain("names")

	fixture.Publish(Upsert(1, 3, "newest"), Upsert(1, 2, "stale"), Delete(2, 2), Upsert(3, 1, "a name that does not fit the cache"))
	fixture.WaitForDrain("names")
	cache.mu.Lock()
	defer cache.mu.Unlock()
	Equal(t, "entries", len(cache.entries), 2)
	Equal(t, "a product from before the sink", cache.entries[ID(0)].name, `"earlier"`)
	Equal(t, "a changed product", cache.entries[ID(1)].name, `"newest"`)
	Equal(t, "the dead row", Query[string](t, fixture.DB, "SELECT last_error FROM relay.deliveries WHERE status = 'dead'"), "name too long")
}
