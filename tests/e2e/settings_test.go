package e2e

import (
	"maps"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
)

func TestSettings_MissingOrMalformedValueExitsTwo(t *testing.T) {
	t.Parallel()
	// Nothing listens on port 1: every setting is validated before the first connection.
	valid := Env{
		"DATABASE_URL": "postgres://127.0.0.1:1/none", "GCP_PROJECT_ID": "p", "PUBSUB_SUBSCRIPTION_ID": "s",
		"OPENSEARCH_URL": "http://127.0.0.1:1", "QDRANT_URL": "http://127.0.0.1:1",
	}
	for _, c := range []struct{ command, name, value string }{
		{"migrate", "DATABASE_URL", ""},
		{"migrate", "DATABASE_URL", "postgres://user:hunter2@127.0.0.1:port/db"},
		{"ingest", "GCP_PROJECT_ID", ""},
		{"ingest", "PUBSUB_SUBSCRIPTION_ID", ""},
		{"ingest", "MAX_MESSAGES", "many"},
		{"ingest", "MAX_MESSAGES", "0"},
		{"ingest", "RETENTION", "7 days"},
		{"ingest", "PRODUCT_ID_FORMAT", "sku"},
		{"ingest", "ORDINARY_FIELDS", "tags"},
		{"ingest", "UPDATED_AT_ZONE", "Mars/Olympus"},
		{"worker opensearch", "OPENSEARCH_URL", ""},
		{"worker opensearch", "OPENSEARCH_URL", "user:hunter2@127.0.0.1:1"},
		{"worker opensearch", "OPENSEARCH_INDEX_NAME", "Products"},
		{"worker opensearch", "OPENSEARCH_REFRESH", "yes"},
		{"worker opensearch", "OPENSEARCH_PASSWORD", "hunter2"},
		{"worker opensearch", "OPENSEARCH_CA_FILE", "absent.pem"},
		{"worker opensearch", "SINK_NAME", "two words"},
		{"worker qdrant", "QDRANT_URL", ""},
		{"worker qdrant", "QDRANT_DISTANCE", "near"},
		{"worker qdrant", "LEASE", "30"},
		{"run", "MAX_ATTEMPTS", "0"},
		{"run", "LOG_LEVEL", "loud"},
	} {
		t.Run(c.name+"="+c.value, func(t *testing.T) {
			t.Parallel()
			env := maps.Clone(valid)
			env[c.name] = c.value
			stderr := expectConfigError(t, env, c.command, c.name)
			Equal(t, "the message quotes the password", strings.Contains(stderr, "hunter2"), false)
		})
	}
}

func TestSettings_CommandValidatesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Env = Env{"DATABASE_URL": f.Env["DATABASE_URL"], "LEASE": "soon", "OPENSEARCH_REFRESH": "yes", "LOG_LEVEL": ""}
	_, _, code := f.Run("migrate")
	Equal(t, "exit code", code, 0)
}

func TestStartup_RejectsNewerSchema(t *testing.T) {
	t.Parallel()
	f := New(t)
	Exec(t, f.DB, "INSERT INTO relay.goose_db_version (version_id, is_applied) VALUES (9999, true)")
	for _, command := range []string{"migrate", "ingest", "run"} {
		_, stderr, code := f.Run(command)
		Equal(t, "exit code of "+command, code, 1)
		Equal(t, command+" says to upgrade", strings.Contains(stderr, "upgrade indexrelay"), true)
	}
}
