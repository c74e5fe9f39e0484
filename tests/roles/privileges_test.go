package roles

import (
	"fmt"
	"strings"
	"testing"

	"indexrelay/internal/postgres"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

func TestRoles_DenyStatementsOutsideTheirJob(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.migrate()
	c.createRoles()
	c.createRoles()

	const enqueue = "SELECT relay.enqueue('{}'::jsonb)"
	deniedToAll := []string{
		"UPDATE relay.events SET document = '{}'", "DELETE FROM relay.products", "TRUNCATE relay.outbox",
		"INSERT INTO relay.inbox (body) VALUES ('{}')", "UPDATE relay.inbox SET body = '{}'", "UPDATE relay.rejected SET body = ''",
		"DELETE FROM relay.goose_db_version", "DROP TABLE relay.events", "CREATE TABLE relay.extra ()",
		"SELECT relay.grant_access('operator', current_user)",
	}
	deniedCount := 0
	for job, statements := range map[string][]string{
		"producer": {"TABLE relay.sink_lag", "SELECT relay.backlog('qdrant', '')"},
		"monitor": {enqueue, "SELECT document FROM relay.events", "SELECT last_error FROM relay.outbox", "TABLE relay.deliveries",
			"SELECT reason FROM relay.rejected", "SELECT body FROM relay.inbox", "UPDATE relay.sinks SET paused = true"},
		"ingester": {enqueue, "UPDATE relay.sinks SET paused = true", "DELETE FROM relay.outbox", "DELETE FROM relay.rejected"},
		"worker": {enqueue, "INSERT INTO relay.events DEFAULT VALUES", "DELETE FROM relay.events", "UPDATE relay.products SET deleted = true",
			"DELETE FROM relay.outbox", "DELETE FROM relay.sinks", "SELECT body FROM relay.rejected", "SELECT body FROM relay.inbox"},
		"operator": {enqueue, "DELETE FROM relay.events", "DELETE FROM relay.inbox"},
	} {
		db := c.connect("indexrelay_" + job)
		for _, statement := range append(statements, deniedToAll...) {
			_, err := db.Exec(t.Context(), statement)
			Equal(t, fmt.Sprintf("%s is denied %s (%v)", job, statement, err), postgres.IsPermissionDenied(err), true)
			deniedCount++
		}
	}
	testenv.WaitUntil(t, "the server's log shows each permission error", func() bool { return len(c.listPermissionErrors()) == deniedCount })

	// Query the system catalogs, so that tables and functions of later migrations are covered too.
	db := c.connect(adminRole)
	Equal(t, "tables and views that the producer may access", Query[string](t, db, `
		SELECT coalesce(string_agg(relname, ' '), '') FROM pg_class WHERE relnamespace = 'relay'::regnamespace AND (
			has_any_column_privilege('indexrelay_producer', oid, 'SELECT, INSERT, UPDATE, REFERENCES')
			OR has_table_privilege('indexrelay_producer', oid, 'DELETE, TRUNCATE, TRIGGER'))`), "")
	Equal(t, "roles that may execute a SECURITY DEFINER function", Query[string](t, db, `
		SELECT string_agg(rolname || ' ' || p.oid::regprocedure, ', ') FROM pg_proc p, pg_roles r
		WHERE pronamespace = 'relay'::regnamespace AND prosecdef AND NOT pg_has_role(r.oid, proowner, 'USAGE')
			AND has_function_privilege(r.oid, p.oid, 'EXECUTE')`), "indexrelay_producer relay.enqueue(text)")
}

func TestGrantAccess_AcceptsAnyRoleName(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.migrate()
	const role = `Relay "prod"@example.iam`
	Exec(t, c.connect(adminRole), `CREATE ROLE "Relay ""prod""@example.iam" LOGIN; GRANT CONNECT ON DATABASE postgres TO PUBLIC`)
	db := c.connect(ownerRole)
	Exec(t, db, "SELECT relay.grant_access(job, $1) FROM unnest('{producer,monitor}'::text[]) job", role)
	Exec(t, c.connect(role), "SELECT relay.enqueue('{}'), (SELECT count(*) FROM relay.sink_lag)")

	for call, expected := range map[string]string{
		"'reader', current_user": "the job must be", "'worker', 'absent'": "does not exist", "'operator', 'public'": "does not exist",
	} {
		_, err := db.Exec(t.Context(), "SELECT relay.grant_access("+call+")")
		Equal(t, fmt.Sprintf("%s gives %v", call, err), strings.Contains(fmt.Sprint(err), expected), true)
	}
}

func TestStartup_WaitsForOwnerToMigrate(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.migrate()
	c.createRoles()
	db := c.connect(ownerRole)
	const deleteNewestVersion = "DELETE FROM relay.goose_db_version WHERE version_id = (SELECT max(version_id) FROM relay.goose_db_version) RETURNING version_id"
	version := Query[int64](t, db, deleteNewestVersion)
	ingester := testenv.Start(t, Env{"DATABASE_URL": c.buildURL("indexrelay_ingester")}, "ingest")
	testenv.WaitUntil(t, "the ingester logs that the owner must migrate", func() bool { return strings.Contains(ingester.Log(), "as the schema's owner") })

	Exec(t, db, "INSERT INTO relay.goose_db_version (version_id, is_applied) VALUES ($1, true)", version)
	Exec(t, db, "SELECT relay.enqueue($1::text)", string(Upsert(1, 1, "lamp").JSON()))
	testenv.WaitUntil(t, "the ingester stores the event", func() bool { return Query[bool](t, db, "SELECT EXISTS (TABLE relay.events)") })
}
