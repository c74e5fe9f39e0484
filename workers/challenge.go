package workers

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"indexrelay/internal/apperror"
)

// challengeTimeout is how long the workers of a mark's lineage have to answer. They check the mark every
// heartbeatInterval.
const challengeTimeout = 4 * time.Second

// challengeOtherLineage returns nil once the mark's lineage is known to have ended. A restored database
// and a clone have the same state; they differ only in that a clone's original still has workers, which
// answer the challenge.
func (o *ownership) challengeOtherLineage(ctx context.Context, state ownershipState) error {
	mark := state.ownMark
	switch {
	case mark == nil || slices.Contains(o.lineages, mark.Lineage):
		return nil // this process observed the change from that lineage to the current one
	case o.challenge != "" && mark.Answered == o.challenge:
		return o.newCloneConflict(*mark)
	case o.challenge != "" && mark.Challenge == o.challenge && time.Since(o.challengeSince) >= challengeTimeout:
		return nil
	case mark.Challenge != "" && mark.Challenge != o.challenge:
		o.challenge, o.challengeSince = mark.Challenge, time.Now() // shared, or workers would overwrite each other's
	case mark.Challenge == "":
		challenged := *mark
		challenged.Challenge = rand.Text()
		if err := o.updateMark(ctx, challenged); err != nil || o.isUnmarked() {
			return err
		}
		o.challenge, o.challengeSince = challenged.Challenge, time.Now()
	}
	if o.isUnmarked() {
		return nil
	}
	return errNotConfirmed
}

func (o *ownership) newCloneConflict(owner Mark) error {
	return apperror.NewConfigError("%q belongs to %s, whose workers run on another copy of this database. Point this copy at another index or collection, stop those workers, or run `indexrelay sink take-over %s`",
		o.targetName, owner, o.key.Sink)
}
