package faults

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"indexrelay/migrations"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

func TestPgBouncer_TransactionMode(t *testing.T) {
	t.Parallel()
	f := New(t)
	database, err := url.Parse(f.Env["DATABASE_URL"])
	Must(t, err)
	// Fewer server connections than processes, so that each is shared and no process can keep one.
	pgBouncer := devserver.PgBouncer(database.Host).With(map[string]string{"default_pool_size": "2"})
	servers, err := devserver.Up(t.Context(), devserver.Config{Dir: t.TempDir(), Servers: []devserver.Kind{pgBouncer}})
	if errors.Is(err, devserver.ErrNoPgBouncer) {
		testenv.SkipAndReport(t, err.Error())
	}
	Must(t, err)
	t.Cleanup(func() { Must(t, servers.Down(context.Background())) })
	database.Host = servers.Addr(pgBouncer)
	f.Env = f.WithEnv(Env{"DATABASE_URL": database.String(), "RETENTION": "1ms"})

	// The other processes start while the first one's migration is blocked.
	Exec(t, f.DB, "DROP SCHEMA relay CASCADE")
	blocker, err := f.DB.Begin(t.Context())
	Must(t, err)
	_, err = blocker.Exec(t.Context(), "CREATE SCHEMA relay")
	Must(t, err)
	processes := []*devserver.Process{f.Start("ingest")}
	f.WaitForCondition("EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')")
	processes = append(processes, f.Start("run"), f.Start("worker", "opensearch"), f.Start("worker", "qdrant"))
	Must(t, blocker.Rollback(t.Context()))
	testenv.WaitUntil(t, "the schema is migrated", func() bool { return migrations.Check(t.Context(), f.DB) == nil })

	for version := range int64(3) {
		f.Publish(NewCatalogue(30, version+1, fmt.Sprint("step ", version))...)
		f.WaitForDrain()
	}
	f.Publish(Delete(0, 4))
	Exec(t, f.DB, "UPDATE relay.outbox SET status = 'pending'")
	f.WaitForDrain()
	f.ExpectName(0, Absent)
	f.ExpectName(29, "step 2")
	f.WaitForCondition("SELECT count(*) = 30 FROM relay.events") // superseded events are pruned
	for _, process := range processes {
		if log := process.Log(); strings.Contains(log, "SQLSTATE") {
			t.Errorf("a statement failed:\n%s", log)
		}
	}
}
