package qdrant_test

import (
	"errors"
	"fmt"
	"testing"

	client "github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/apperror"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
	"indexrelay/workers"
	"indexrelay/workers/qdrant"
)

func TestCheckAdoption(t *testing.T) {
	t.Parallel()
	for cause, c := range map[string]struct {
		multivector *client.MultiVectorConfig
		sharding    *client.ShardingMethod
	}{
		"multivector":     {multivector: &client.MultiVectorConfig{}},
		"custom sharding": {sharding: client.ShardingMethod_Custom.Enum()},
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t, qdrant.Config{})
			f.adoptCollection(&client.VectorParams{Size: 2, Distance: client.Distance_Dot, MultivectorConfig: c.multivector}, &client.CreateCollection{ShardingMethod: c.sharding})
			for _, acceptLoss := range []bool{false, true} {
				f.configure(qdrant.Config{AcceptLoss: acceptLoss})
				err := f.sink.CheckAdoption(t.Context())
				Equal(t, "is a ConfigError", errors.As(err, new(*apperror.ConfigError)), true)
				f.expectContains(fmt.Sprint(err), cause)
			}
		})
	}
}

func TestReplicationFactor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, qdrant.Config{VectorSize: 2, ReplicationFactor: 3}).createTarget()
	Equal(t, "factor at creation", f.readConfig(f.name).GetParams().GetReplicationFactor(), 3)
	Must(t, f.client.UpdateCollection(t.Context(), &client.UpdateCollection{
		CollectionName: f.name, Metadata: map[string]*client.Value{"relay_owner_1": client.NewValueString("a")},
	}))
	for i, c := range []struct {
		setting, expected uint32
		definition        string
	}{{0, 3, `size 0, distance ""`}, {2, 2, `size 0, distance "", replication factor 2`}} {
		f.configure(qdrant.Config{ReplicationFactor: c.setting})
		name := workers.FormatConcreteName(f.name, 2+i)
		Must(t, f.sink.CreateTarget(t.Context(), name, registry.SinkSpec{Concrete: f.name + "_relay_1"}))
		Equal(t, "factor after a rebuild", f.readConfig(name).GetParams().GetReplicationFactor(), c.expected)
		Equal(t, "owner key", f.readConfig(name).GetMetadata()["relay_owner_1"], nil)
		Equal(t, "definition", f.sink.Definition(), c.definition)
	}
}

// Postgres stores Definition, and rebuild compares it. The literals are the released binary's values.
func TestDefinition_MatchesReleasedValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, qdrant.Config{})
	Equal(t, "defaults", f.sink.Definition(), `size 0, distance ""`)
	f.configure(qdrant.Config{VectorSize: 384, Distance: "Dot"})
	Equal(t, "size and distance", f.sink.Definition(), `size 384, distance "dot"`)
}

func TestStrictMode(t *testing.T) {
	t.Parallel()
	f := newFixture(t, qdrant.Config{}).adoptCollection(&client.VectorParams{Size: 1, Distance: client.Distance_Dot}, &client.CreateCollection{
		StrictModeConfig: &client.StrictModeConfig{Enabled: new(true), FilterMaxConditions: new(uint64(1)), WriteRateLimit: new(uint32(1))},
	})
	for reason, item := range map[string]outbox.Item{
		"Filter condition limit reached (2 > 1)": {ProductID: ID(0), Deleted: true},
		"rate limit exceeded":                    makeItem(0, `{"words":"rate limit exceeded"}`, 1),
	} {
		failures, requestFailure := f.sink.WriteItems(t.Context(), 1, []outbox.Item{item})
		if requestFailure != nil || failures[0] == nil {
			t.Fatalf("%s: got failures %v and %v, expected one for the item", reason, failures, requestFailure)
		}
		Equal(t, "class", failures[0].Class, workers.ErrorUnavailable)
		f.expectContains(failures[0].Summarize([]outbox.Item{item}), reason)
	}
}
