package outbox_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
)

// counterCheckpoint counts its commits in the table "checkpoints", while its epoch is the stored one.
type counterCheckpoint struct{ epoch int }

func (c *counterCheckpoint) QueueSave(batch *pgx.Batch) {
	batch.Queue("UPDATE checkpoints SET commit_count = commit_count + 1 WHERE epoch = $1", c.epoch).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() == 0 {
			return &outbox.StaleEpochError{Checkpoint: c}
		}
		return nil
	})
}

func TestAppend_Checkpoint(t *testing.T) {
	t.Parallel()
	q := newFixture(t)
	Exec(t, q.pool, "CREATE TABLE checkpoints AS SELECT 2 AS epoch, 0 AS commit_count")
	const commitCount = "SELECT commit_count FROM checkpoints"
	events := newUpserts(4, 1)
	stale, current := &counterCheckpoint{epoch: 1}, &counterCheckpoint{epoch: 2}
	events[0].Checkpoint, events[1].Checkpoint, events[2].Checkpoint = current, stale, current

	Equal(t, "outcomes", fmt.Sprint(q.append(events...)), "[current returned current current]")
	Equal(t, "the stale event is missing", q.read(ID(1))[0].Missing, true)
	Equal(t, "saves for one commit", Query[int](t, q.pool, commitCount), 1)

	Exec(t, q.pool, `CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE disk_full; END$$;
		CREATE TRIGGER fail BEFORE INSERT ON relay.events EXECUTE FUNCTION fail()`)
	event := newUpsert(0, 2)
	event.Checkpoint = current
	Equal(t, "the append fails", <-q.startAppend(event) != nil, true)
	Equal(t, "saves after a failed commit", Query[int](t, q.pool, commitCount), 1)
}
