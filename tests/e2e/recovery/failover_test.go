package recovery

import (
	"fmt"
	"testing"

	. "indexrelay/tests/relaytest"
)

func TestFailover(t *testing.T) {
	t.Parallel()
	const productCount = 200
	publishVersions := func(f *Fixture, versions ...int64) (messageIDs []string) {
		for _, version := range versions {
			messageIDs = append(messageIDs, f.Publish(NewCatalogue(productCount, version, fmt.Sprint("v", version))...)...)
		}
		return messageIDs
	}

	// Each case is detected by a different check. The counter is at most 10 s old, so it does not reveal the loss.
	for name, c := range map[string]struct{ restartsWorkers, hasPendingRows bool }{
		"AsynchronousWithRunningWorkers":        {false, true},
		"AsynchronousWithRestartedWorkers":      {true, true},
		"AsynchronousWithNoPendingRowIsScanned": {true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, cluster := newClusterFixture(t)
			standby, err := cluster.StartStandby(t.Context(), false)
			Must(t, err)
			process := startWithProducts(f, productCount)
			if c.hasPendingRows {
				Exec(t, f.DB, "UPDATE relay.sinks SET paused = true")
			}
			publishVersions(f, 3)
			if !c.hasPendingRows {
				f.WaitForDrain()
			}
			f.WaitForCondition("SELECT flush_lsn >= $1::text::pg_lsn FROM pg_stat_replication", Query[string](t, f.DB, "SELECT pg_current_wal_insert_lsn()::text"))
			standby.Disconnect()
			Exec(t, f.DB, "UPDATE relay.sinks SET paused = false")
			lostIDs := publishVersions(f, 4, 5, 6)
			f.WaitForDrain()
			versions := readVersions(f, productCount)

			if c.restartsWorkers {
				process.Kill()
			}
			promoteCopy(f, standby)
			// On a slow machine the counter would have been raised, and would reveal the loss in every case.
			Exec(t, f.DB, "UPDATE relay.targets SET counter = relay.to_fence(now()); UPDATE relay.sinks SET paused = false")
			if c.restartsWorkers {
				f.Start("run")
			}
			replayFrom := waitUntilBehind(f)
			Equal(t, "the sinks' items", readVersions(f, productCount), versions)

			f.Topic.Seek(t, replayFrom)
			f.WaitForStored(lostIDs)
			Equal(t, "the sinks' items before resume", readVersions(f, productCount), versions)
			(&Fixture{T: t, Env: Env{"DATABASE_URL": f.Env["DATABASE_URL"]}}).RunLine(0, "resume", "Resumed opensearch", "Resumed qdrant")
			f.WaitForDrain()
			f.RunLine(0, "verify")
			f.ExpectName(0, "v6")
			f.ExpectName(productCount-1, "v6")
		})
	}

	t.Run("SynchronousNeedsNoOperator", func(t *testing.T) {
		t.Parallel()
		f, cluster := newClusterFixture(t)
		startWithProducts(f, productCount)
		standby, err := cluster.StartStandby(t.Context(), true)
		Must(t, err)
		publishVersions(f, 2)
		f.Publish(Delete(0, 9))
		f.WaitForDrain()
		// As if the claims and settles, which do not wait for the standby, had not reached it.
		Exec(t, f.DB, "UPDATE relay.sinks SET paused = true")
		Exec(t, f.DB, "UPDATE relay.outbox SET status = 'pending', fence = 1, delivered_fence = NULL")
		publishVersions(f, 3)

		promoteCopy(f, standby)
		Exec(t, f.DB, "UPDATE relay.sinks SET paused = false")
		f.WaitForDrain()
		waitUntilScanned(f)
		f.RunLine(0, "verify")
		assertNames(f, Absent, "v3")
	})

	t.Run("RunningWorkerDetectsLossThatChangesNoItem", func(t *testing.T) {
		t.Parallel()
		f, cluster := newClusterFixture(t)
		startWithProducts(f, 1)
		backup, err := cluster.TakeBackup(t.Context())
		Must(t, err)
		unchanged := Upsert(0, 1, "v1")
		unchanged.Version = 2
		f.Publish(unchanged)
		f.WaitForDrain()
		Must(t, backup.Promote(t.Context(), func() {
			restored := *f
			restored.Env = Env{}
			useDatabase(&restored, backup.URL("postgres"))
			Exec(t, restored.DB, "UPDATE relay.targets SET counter = relay.to_fence(now())")
		}))
		f.DB.Reset()
		AssertContains(t, waitForProblem(f, "database_behind").Message, "no longer has")
	})
}
