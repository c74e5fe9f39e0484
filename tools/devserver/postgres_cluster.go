package devserver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"indexrelay/tests/faultproxy"
)

// PostgresCluster is a stable address, like a DNS name, that routes to the current
// primary. Apart from URL, its methods must not be called concurrently.
type PostgresCluster struct {
	servers *Stack
	primary Kind
	proxy   *faultproxy.Proxy
}

// PostgresCopy is a standby of the primary, or a backup that runs as an independent server.
type PostgresCopy struct {
	cluster *PostgresCluster
	kind    Kind
	// replication proxies a standby's WAL stream, and is nil for a backup.
	replication *faultproxy.Proxy
}

var copyCount atomic.Int64

// NewPostgresCluster starts a proxy to primary, which must be running in servers.
func NewPostgresCluster(servers *Stack, primary Kind) (*PostgresCluster, error) {
	proxy, err := faultproxy.New(servers.Addr(primary))
	return &PostgresCluster{servers: servers, primary: primary, proxy: proxy}, err
}

// Close closes the proxy. The servers stop with the stack.
func (c *PostgresCluster) Close() { c.proxy.Close() }

// GetPrimary returns the server that the cluster's address routes to.
func (c *PostgresCluster) GetPrimary() Kind { return c.primary }

// URL returns the URL of a database at the cluster's address.
func (c *PostgresCluster) URL(database string) string {
	return formatDatabaseURL(c.proxy.Addr(), database)
}

// URL returns the URL of a database in the copy.
func (p *PostgresCopy) URL(database string) string {
	return formatDatabaseURL(p.cluster.servers.Addr(p.kind), database)
}

func formatDatabaseURL(addr, database string) string {
	return (&url.URL{Scheme: "postgres", User: url.User("postgres"), Host: addr, Path: database, RawQuery: "sslmode=disable"}).String()
}

func (c *PostgresCluster) startCopy(ctx context.Context, sourceAddr string, replication *faultproxy.Proxy) (*PostgresCopy, error) {
	kind := c.primary.CopyPostgres(fmt.Sprint("postgres-copy-", copyCount.Add(1)), formatDatabaseURL(sourceAddr, "postgres"), replication != nil)
	return &PostgresCopy{cluster: c, kind: kind, replication: replication}, c.servers.Start(ctx, kind)
}

// TakeBackup copies the primary's files. The copy keeps its system identifier, timeline and OIDs.
func (c *PostgresCluster) TakeBackup(ctx context.Context) (*PostgresCopy, error) {
	return c.startCopy(ctx, c.servers.Addr(c.primary), nil)
}

// StartStandby starts a streaming replica, and waits until it has flushed all earlier commits.
func (c *PostgresCluster) StartStandby(ctx context.Context, isSynchronous bool) (*PostgresCopy, error) {
	replication, err := faultproxy.New(c.servers.Addr(c.primary))
	if err != nil {
		return nil, err
	}
	standby, err := c.startCopy(ctx, replication.Addr(), replication)
	statements := []string{`DO $$ DECLARE written pg_lsn := pg_current_wal_flush_lsn(); BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_stat_replication WHERE flush_lsn >= written AND state = 'streaming') LOOP
			PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
		END LOOP; END $$`}
	if isSynchronous {
		statements = append(statements, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf(), pg_sleep(0.5)",
			"SET synchronous_commit = on", "SELECT pg_logical_emit_message(true, 'test', '')")
	}
	if err == nil {
		err = executeStatements(ctx, c.servers.URL(c.primary), statements...)
	}
	return standby, err
}

// Disconnect stops a standby from receiving any more WAL.
func (p *PostgresCopy) Disconnect() {
	if p.replication != nil {
		p.replication.Close()
	}
}

// Promote destroys the primary, losing any commits that the copy lacks, and routes the cluster's
// address to the copy. It calls whileDown, if set, while neither server is reachable.
func (p *PostgresCopy) Promote(ctx context.Context, whileDown func()) error {
	c := p.cluster
	p.Disconnect()
	c.proxy.Down()
	err := c.servers.applyIfCreated(c.primary, func(srv *server) error { return srv.destroy(ctx) })
	if p.replication != nil {
		err = errors.Join(err, executeStatements(ctx, c.servers.URL(p.kind), "SELECT pg_promote()"))
	}
	if whileDown != nil {
		whileDown()
	}
	c.primary = p.kind
	c.proxy.SetTarget(c.servers.Addr(p.kind))
	c.proxy.Up()
	return err
}

func executeStatements(ctx context.Context, databaseURL string, statements ...string) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}
