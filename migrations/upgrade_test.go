package migrations_test

import (
	"os"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"indexrelay/internal/postgres"
	"indexrelay/migrations"
	"indexrelay/outbox/registry"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// upgradeFromVersion6 returns a current database that had two sinks and a standby under schema version 6.
func upgradeFromVersion6(t *testing.T) *postgres.DB {
	t.Helper()
	database, err := postgres.Open(testenv.CreateDatabase(t))
	Must(t, err)
	t.Cleanup(database.Close)
	pool := database.Pool()
	Exec(t, pool, "CREATE SCHEMA relay")
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS("."), goose.WithTableName("relay.goose_db_version"))
	Must(t, err)
	_, err = provider.UpTo(t.Context(), 6)
	Must(t, err)
	Exec(t, pool, `
		INSERT INTO relay.sinks (name, kind, target, fields, concrete, identity, registered_fence, last_heartbeat) VALUES
			('opensearch', 'opensearch', 'p', '{}', 'p_relay_1', 'p_relay_1/first', 100, to_timestamp(50)),
			('opensearch:standby', 'opensearch', 'p', '{}', 'p_relay_2', 'p_relay_2/second', 300, to_timestamp(60)),
			('qdrant', 'qdrant', 'p', '{}', '', 'unmarked p', 200, NULL),
			('refused', 'qdrant', 'p', '{}', '', '', 400, NULL);
		UPDATE relay.sinks SET vector_name = 'te"xt] ', vector_field = 'v2', fields = '{a,b c}', known_settings = ARRAY[
			'qdrant "p" ["a" "b c"] "te\"xt] " "v2"', 'qdrant "p" [] "" "v1"', 'qdrant "p" ["a"] "" ""'] WHERE name = 'qdrant';
		INSERT INTO relay.outbox (sink, product_id) VALUES ('qdrant', 'old')`)
	Must(t, migrations.Apply(t.Context(), pool))
	return database
}

func TestUpgrade_FromVersion6(t *testing.T) {
	t.Parallel()
	pool, backup := upgradeFromVersion6(t).Pool(), upgradeFromVersion6(t).Pool()
	const installationID = "SELECT id::text FROM relay.installation"
	Equal(t, "the id of a backup from before the upgrade", Query[string](t, backup, installationID), Query[string](t, pool, installationID))
	Equal(t, "targets, accepted up to the last heartbeat",
		Query[string](t, pool, "SELECT string_agg(concat_ws(' ', sink, id, accepted_fence), ', ' ORDER BY sink, id) FROM relay.targets"),
		"opensearch first 60000000, opensearch second 60000000, qdrant unmarked p 60000000")

	Exec(t, pool, "INSERT INTO relay.outbox (sink, product_id) VALUES ('qdrant', 'new')")
	Equal(t, "delivered fences",
		Query[string](t, pool, "SELECT string_agg(concat_ws(' ', product_id, delivered_fence), ', ' ORDER BY product_id) FROM relay.outbox"),
		"new, old 60000000")
}

func TestUpgrade_SinkOptions(t *testing.T) {
	t.Parallel()
	db := upgradeFromVersion6(t)
	sink, err := registry.GetSink(t.Context(), db, "qdrant")
	Must(t, err)
	current := registry.SinkSpec{Kind: "qdrant", Target: "p", Fields: []string{"a", "b c"}, Options: registry.Options{"vector_name": `te"xt] `, "vector_field": "v2"}}
	Equal(t, "spec", sink.Describe(), current.Describe())
	for _, spec := range []registry.SinkSpec{
		current,
		{Kind: "qdrant", Target: "p", Options: registry.Options{"vector_field": "v1"}},
		{Kind: "qdrant", Target: "p", Fields: []string{"a"}},
	} {
		Equal(t, "known: "+spec.Describe(), sink.HasHadSpec(spec), true)
	}
	Equal(t, "other settings are known", sink.HasHadSpec(registry.SinkSpec{Kind: "qdrant", Target: "p"}), false)
	Equal(t, "options of another kind", Query[string](t, db.Pool(), "SELECT options::text FROM relay.sinks WHERE name = 'opensearch'"), "{}")
}

func TestInstallation_NewDatabasesDiffer(t *testing.T) {
	t.Parallel()
	first, _ := NewDatabase(t)
	second, _ := NewDatabase(t)
	const installationID = "SELECT id::text FROM relay.installation"
	Equal(t, "the ids are equal", Query[string](t, first.Pool(), installationID) == Query[string](t, second.Pool(), installationID), false)
}
