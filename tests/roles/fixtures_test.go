package roles

import (
	"context"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// cluster is a private Postgres server, because roles are cluster-wide and because its log shows
// the permission errors that a process only retries. As on hosted Postgres, neither its
// administrator nor the schema's owner is a superuser.
type cluster struct {
	t       *testing.T
	servers *devserver.Stack
}

const (
	adminRole = "administrator"
	ownerRole = "indexrelay_owner"
)

func startCluster(t *testing.T) cluster {
	t.Helper()
	dir := t.TempDir()
	t.Cleanup(func() { Must(t, devserver.Open(dir).Down(context.Background())) })
	servers, err := devserver.Up(t.Context(), devserver.Config{Dir: dir, Servers: []devserver.Kind{
		devserver.Postgres.With(map[string]string{"shared_buffers": "32MB", "fsync": "off"}),
	}})
	Must(t, err)
	c := cluster{t: t, servers: servers}
	Exec(t, c.connect("postgres"), `
		CREATE ROLE `+ownerRole+` LOGIN;
		CREATE ROLE `+adminRole+` LOGIN CREATEROLE IN ROLE `+ownerRole+`;
		ALTER DATABASE postgres OWNER TO `+adminRole+`;
		REVOKE ALL ON DATABASE postgres FROM PUBLIC;
		GRANT CONNECT ON DATABASE postgres TO `+ownerRole+`;
		CREATE SCHEMA relay AUTHORIZATION `+ownerRole)
	return c
}

func (c cluster) buildURL(role string) string {
	address, err := url.Parse(c.servers.URL(devserver.Postgres))
	Must(c.t, err)
	address.User = url.User(role)
	return address.String()
}

func (c cluster) connect(role string) *pgxpool.Pool {
	pool, err := pgxpool.New(c.t.Context(), c.buildURL(role))
	Must(c.t, err)
	c.t.Cleanup(pool.Close)
	return pool
}

func (c cluster) migrate() {
	c.t.Helper()
	if _, stderr, code := testenv.Run(c.t, Env{"DATABASE_URL": c.buildURL(ownerRole)}, "migrate"); code != 0 {
		c.t.Fatal(stderr)
	}
}

func (c cluster) createRoles() {
	c.t.Helper()
	script, err := os.ReadFile("../../deploy/postgres/roles.sql")
	Must(c.t, err)
	Exec(c.t, c.connect(adminRole), string(script))
}

// listPermissionErrors returns the lines of the server's log that report a missing privilege.
func (c cluster) listPermissionErrors() (lines []string) {
	for line := range strings.Lines(c.servers.Log(devserver.Postgres)) {
		if strings.Contains(line, "permission denied") || strings.Contains(line, "must be owner") {
			lines = append(lines, line)
		}
	}
	return lines
}
