package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

// dataLossWindow is how long the primary keeps committing after a backup, or after its standby is disconnected.
const dataLossWindow = 3 * time.Second

// planDatabaseFaults cycles through the ways of replacing Postgres. Those that lose commits need a
// broker that can replay them.
func (r *suiteRun) planDatabaseFaults() (plan []fault) {
	kinds := []fault{{kind: "synchronous failover", inject: r.failOverSynchronously}}
	if _, canReplay := r.broker.(replayingBroker); canReplay {
		kinds = append(kinds,
			fault{kind: "asynchronous failover", inject: func(ctx context.Context) error {
				standby, err := r.cluster.StartStandby(ctx, false)
				if err != nil {
					return err
				}
				return r.loseCommits(ctx, standby)
			}},
			fault{kind: "restore from backup", inject: func(ctx context.Context) error {
				backup, err := r.cluster.TakeBackup(ctx)
				if err != nil {
					return err
				}
				return r.loseCommits(ctx, backup)
			}})
	}
	for i, progress := range r.size.databaseReplacements {
		f := kinds[i%len(kinds)]
		f.target, f.targetLock, f.startProgress = devserver.Postgres.String(), r.getServerLock(devserver.Postgres), progress
		plan = append(plan, f)
	}
	return plan
}

// failOverSynchronously does not run `resume`, so the run cannot drain if a worker reports a data loss.
func (r *suiteRun) failOverSynchronously(ctx context.Context) error {
	standby, err := r.cluster.StartStandby(ctx, true)
	if err != nil {
		return err
	}
	time.Sleep(lease / 2)
	return standby.Promote(ctx, nil)
}

// loseCommits promotes a copy that lacks the commits of dataLossWindow and checks that no sink is
// rewound. It then follows the documented recovery: replay from replay_from, and resume.
func (r *suiteRun) loseCommits(ctx context.Context, outdated *devserver.PostgresCopy) error {
	if err := r.checkNotBehind(ctx); err != nil {
		return err
	}
	for _, kind := range []devserver.Kind{devserver.OpenSearch, devserver.Qdrant} { // both are read below
		r.getServerLock(kind).Lock()
		defer r.getServerLock(kind).Unlock()
	}
	outdated.Disconnect()
	time.Sleep(dataLossWindow)
	// A sink write must follow the last surviving commit, even under other faults or after the stream has ended.
	if err := r.publishLostDelete(); err != nil {
		return err
	}

	var before []map[string]Product
	if err := outdated.Promote(ctx, func() { before = r.readInitialSinks() }); err != nil {
		return err
	}
	r.db.Reset()
	if _, err := r.db.Exec(ctx, resetSomeRows); err != nil {
		return err
	}
	r.waitForZero("installations are not marked as behind", "SELECT count(*) FROM relay.installation WHERE NOT behind")
	time.Sleep(lease)
	if err := r.checkNoRewind(before); err != nil {
		return err
	}

	// replay_from includes a margin of five minutes, with which the emulator would redeliver most of the run.
	since := Query[time.Time](r.t, r.db, "SELECT replay_from + interval '4 minutes' FROM relay.installation")
	if err := r.broker.(replayingBroker).replay(ctx, since); err != nil {
		return err
	}
	r.waitForStored()
	if err := r.runResume(); err != nil {
		return err
	}
	time.Sleep(lease)
	return r.checkNoRewind(before)
}

func (r *suiteRun) runResume() error {
	process, err := devserver.StartProcess(devserver.ProcessConfig{
		Binary: r.processes[0].config.Binary, Args: []string{"resume"}, Env: Env{"DATABASE_URL": r.databaseURL},
		Dir: r.dir, Log: filepath.Join(r.dir, "resume.log"),
	})
	if err == nil && process.Wait() != 0 {
		err = fmt.Errorf("resume exited with %d: %s", process.Wait(), process.Log())
	}
	return err
}

func (r *suiteRun) checkNotBehind(ctx context.Context) error {
	r.db.Reset()
	var evidence *string
	err := r.db.QueryRow(ctx, "SELECT CASE WHEN behind THEN behind_evidence END FROM relay.installation").Scan(&evidence)
	if evidence != nil {
		return errors.New("the database is marked as behind although it lost no commit: " + *evidence)
	}
	return err
}

// publishLostDelete deletes a product that is in no eventSequence, and waits until both sinks have applied it.
func (r *suiteRun) publishLostDelete() error {
	event := Delete(int(time.Now().Unix()), 1)
	if err := r.publishMessages([]message{{body: event.JSON()}}); err != nil {
		return err
	}
	r.waitForZero("sinks have not applied the delete", `SELECT 2 - count(*) FROM relay.outbox
		WHERE product_id = $1 AND sink IN ('opensearch', 'qdrant') AND status = 'delivered'`, event.ID)
	return nil
}

// readInitialSinks reads the two sinks that exist from the start.
func (r *suiteRun) readInitialSinks() []map[string]Product {
	return []map[string]Product{r.readSink(r.sinks[0]), r.readSink(r.sinks[1])}
}

// checkNoRewind returns an error if a product is at an earlier step than in before. It skips a product
// that is deleted later in its sequence, because a late request may restore it for up to two leases.
func (r *suiteRun) checkNoRewind(before []map[string]Product) error {
	for i, after := range r.readInitialSinks() {
		for _, sequence := range r.stream.sequences {
			id := sequence.getFinalEvent().ID
			findStep := func(stored map[string]Product) int {
				return slices.IndexFunc(sequence, func(p Product) bool { return p.Op != "delete" && p.Name == stored[id].Name })
			}
			step := findStep(before[i])
			if step >= 0 && findStep(after) < step && !slices.ContainsFunc(sequence[step:], func(p Product) bool { return p.Op == "delete" }) {
				return fmt.Errorf("sink %s was rewound from %q to %q", r.sinks[i].name, before[i][id].Name, after[id].Name)
			}
		}
	}
	return nil
}
