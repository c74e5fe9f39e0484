package deploy

import (
	"database/sql"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	. "indexrelay/tests/relaytest"
)

// checkBacklogQuery runs a scaling query as KEDA does: one float64, through database/sql and pgx.
// It uses the monitor role's privileges, which a worker also has.
func checkBacklogQuery(t *testing.T, query, sink string) {
	t.Helper()
	store, databaseURL := NewDatabase(t)
	role := Query[string](t, store.Pool(), "SELECT current_database()") // roles are cluster-wide, and the database name is unique
	Exec(t, store.Pool(), "CREATE ROLE "+role)
	defer Exec(t, store.Pool(), "DROP OWNED BY "+role+"; DROP ROLE "+role)
	Exec(t, store.Pool(), "SELECT relay.grant_access('monitor', $1)", role)
	keda, err := sql.Open("pgx", databaseURL+"&role="+role)
	Must(t, err)
	defer keda.Close()
	expectBacklog := func(when string, expected float64) {
		t.Helper()
		var got float64
		Must(t, keda.QueryRowContext(t.Context(), query).Scan(&got))
		Equal(t, "the backlog of "+sink+" "+when, got, expected)
	}

	expectBacklog("before it is registered", 0)
	Exec(t, store.Pool(), `INSERT INTO relay.sinks (name, kind, target, fields)
		SELECT unnest(ARRAY[$1, $1 || ':standby', 'other']), 'qdrant', 'products', '{}'`, sink)
	Exec(t, store.Pool(), `INSERT INTO relay.outbox (sink, product_id, status, due_at)
		SELECT name, status || n, status, due_at FROM relay.sinks,
			(VALUES ('pending', now(), 5), ('processing', now(), 2), ('dead', 'infinity', 10), ('delivered', NULL, 20)) v (status, due_at, rows),
			generate_series(1, rows) n`)
	expectBacklog("and its standby, with rows of every status", 2*(5+2))
	Exec(t, store.Pool(), "UPDATE relay.sinks SET paused = true")
	expectBacklog("while it is paused", 0)
	Exec(t, store.Pool(), "UPDATE relay.sinks SET paused = false, last_error = 'connection refused'")
	expectBacklog("while it is down", 0)
}
