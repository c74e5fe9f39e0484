package testenv

import (
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5"
)

// CreateDatabase creates an empty database for this test and returns its URL.
func CreateDatabase(t testing.TB) string {
	t.Helper()
	server := readSetting(t, "DATABASE_URL")
	database, err := url.Parse(server)
	requireNoError(t, "parse DATABASE_URL", err)

	name := newUniqueName()
	executeStatement(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { executeStatement(t, server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") })
	database.Path = "/" + name
	return database.String()
}

func executeStatement(t testing.TB, server, statement string) {
	t.Helper()
	ctx, cancel := newTimeoutContext()
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	requireNoError(t, "connect to Postgres (run make up)", err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	requireNoError(t, statement, err)
}
