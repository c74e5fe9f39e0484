// Package relaytest sets up one pipeline for a test, on the servers that `make up` runs, and
// reads its database and sinks directly.
package relaytest

import (
	"context"
	"maps"
	"net/url"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/qdrant/go-client/qdrant"

	"indexrelay/internal/postgres"
	"indexrelay/migrations"
	"indexrelay/tests/faultproxy"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// Env is a process's environment variables.
type Env = map[string]string

// NewDatabase creates a migrated database for this test, and returns it and its URL.
func NewDatabase(t testing.TB) (*postgres.DB, string) {
	t.Helper()
	databaseURL := testenv.CreateDatabase(t)
	db, err := postgres.Open(databaseURL)
	Must(t, err)
	t.Cleanup(db.Close)
	Must(t, migrations.Apply(t.Context(), db.Pool()))
	return db, databaseURL
}

// Must calls t.Fatal if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got equals expected. description prefixes the failure message.
func Equal[T comparable](t testing.TB, description string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s: got %v, expected %v", description, got, expected)
	}
}

// Query returns the single value that sql selects.
func Query[T any](t testing.TB, pool *pgxpool.Pool, sql string, args ...any) (value T) {
	t.Helper()
	if err := pool.QueryRow(context.Background(), sql, args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

// Exec runs a statement.
func Exec(t testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	if _, err := pool.Exec(context.Background(), sql, args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// Fixture is a database, a topic and a name for an index and a collection. Only its Start and Run
// methods start processes.
type Fixture struct {
	T        testing.TB
	Postgres *postgres.DB
	DB       *pgxpool.Pool
	Topic    *testenv.Topic
	Qdrant   *qdrant.Client
	// Name is the alias in both sinks.
	Name string
	// Env is given to every process that the fixture starts.
	Env Env
}

// New returns a fixture. options modify its subscription before it is created.
func New(t testing.TB, options ...func(*pubsubpb.Subscription)) *Fixture {
	t.Helper()
	db, databaseURL := NewDatabase(t)
	f := &Fixture{T: t, Postgres: db, DB: db.Pool(), Topic: testenv.NewTopic(t, options...), Qdrant: testenv.NewQdrantClient(t), Name: testenv.NewTargetName(t)}
	f.Env = Env{
		"DATABASE_URL":   databaseURL,
		"GCP_PROJECT_ID": f.Topic.ProjectID, "PUBSUB_SUBSCRIPTION_ID": f.Topic.SubscriptionID,
		"OPENSEARCH_URL": testenv.OpenSearchURL(t), "OPENSEARCH_INDEX_NAME": f.Name,
		"QDRANT_URL": testenv.QdrantURL(t), "QDRANT_COLLECTION_NAME": f.Name,
	}
	return f
}

// WithEnv returns a copy of Env with changes applied.
func (f *Fixture) WithEnv(changes Env) Env {
	env := maps.Clone(f.Env)
	maps.Copy(env, changes)
	return env
}

// Start runs a long-running command until the test ends.
func (f *Fixture) Start(args ...string) *devserver.Process {
	f.T.Helper()
	return testenv.Start(f.T, f.Env, args...)
}

// Run runs a command and waits for it to exit.
func (f *Fixture) Run(args ...string) (stdout, stderr string, exitCode int) {
	f.T.Helper()
	return testenv.Run(f.T, f.Env, args...)
}

// AddProxy starts a proxy to the server whose URL is in Env[setting], such as QDRANT_URL, and routes
// the processes that are started later through it.
func (f *Fixture) AddProxy(setting string) *faultproxy.Proxy {
	f.T.Helper()
	address, err := url.Parse(f.Env[setting])
	Must(f.T, err)
	proxy := testenv.NewProxy(f.T, address.Host)
	address.Host = proxy.Addr()
	f.Env[setting] = address.String()
	return proxy
}

// WaitForCondition waits until a SQL condition is true.
func (f *Fixture) WaitForCondition(condition string, args ...any) {
	f.T.Helper()
	testenv.WaitUntil(f.T, condition, func() bool {
		return Query[bool](f.T, f.DB, "SELECT coalesce(("+condition+"), false)", args...)
	})
}

// Publish publishes the products and waits until Postgres has stored them. It returns the message ids.
func (f *Fixture) Publish(products ...Product) []string {
	f.T.Helper()
	bodies := make([][]byte, len(products))
	for i, product := range products {
		bodies[i] = product.JSON()
	}
	return f.PublishRaw(bodies...)
}

// PublishRaw is Publish for any bodies, valid or not.
func (f *Fixture) PublishRaw(bodies ...[]byte) []string {
	f.T.Helper()
	ids := f.Topic.Publish(f.T, bodies...)
	f.WaitForStored(ids)
	return ids
}

// WaitForStored waits until each message is in relay.events or relay.rejected.
func (f *Fixture) WaitForStored(messageIDs []string) {
	f.T.Helper()
	f.WaitForCondition(`NOT EXISTS (SELECT unnest($1::text[])
		EXCEPT SELECT message_id FROM relay.events EXCEPT SELECT message_id FROM relay.rejected)`, messageIDs)
}

// WaitForDrain waits until sinks, by default opensearch and qdrant, have no pending or processing rows.
func (f *Fixture) WaitForDrain(sinks ...string) {
	f.T.Helper()
	if len(sinks) == 0 {
		sinks = []string{"opensearch", "qdrant"}
	}
	f.WaitForCondition(`SELECT count(*) = cardinality($1::text[]) FROM relay.sink_lag WHERE sink = ANY($1) AND pending + processing = 0`, sinks)
}
