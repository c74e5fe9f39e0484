package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"syscall"

	"indexrelay/tools/devserver"
)

// lastFaultProgress is below 1, so that events are still published during the last faults.
const lastFaultProgress = 0.9

// planFaults returns the run's faults, sorted by startProgress.
func (r *suiteRun) planFaults(random *rand.Rand) []fault {
	var unscheduled []fault
	for range r.size.roundCount {
		round := r.listRoundFaults(random)
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		unscheduled = append(unscheduled, round...)
	}
	var plan []fault
	for slots := float64(len(unscheduled)); len(unscheduled) > 0; {
		progress := lastFaultProgress * float64(len(plan)+1) / slots
		next := max(0, slices.IndexFunc(unscheduled, func(f fault) bool { return f.startProgress < progress }))
		unscheduled[next].startProgress = max(unscheduled[next].startProgress, progress)
		plan = append(plan, unscheduled[next])
		unscheduled = slices.Delete(unscheduled, next, next+1)
	}

	// OpenSearch outages are not part of a round: it starts slowly, and meanwhile no other fault affects its writes.
	crash, restart := r.newServerFaults(devserver.OpenSearch)
	for i, progress := range r.size.openSearchOutages {
		outage := []fault{crash, restart}[i%2]
		outage.startProgress = progress
		plan = append(plan, outage)
	}
	plan = append(plan, r.planDatabaseFaults()...)
	for i := range r.sinks {
		if s := &r.sinks[i]; s.startProgress > 0 {
			plan = append(plan, r.newRegistrationFault(s))
		}
	}
	slices.SortStableFunc(plan, func(a, b fault) int { return cmp.Compare(a.startProgress, b.startProgress) })
	return plan
}

// listRoundFaults returns every kind of fault, covering every process, every link and the servers that start quickly.
func (r *suiteRun) listRoundFaults(random *rand.Rand) []fault {
	var round []fault
	next := random.IntN(100)
	for _, p := range r.processes {
		round = append(round, p.newRestartFault("SIGKILL", syscall.SIGKILL), p.newFreezeFault(random))
		for _, l := range p.links {
			kinds := p.listLinkFaults(random, l)
			round = append(round, kinds[next%len(kinds)])
			next++
		}
		next++ // otherwise each server would always get the same kinds of fault
		if p.sink != nil {
			round = append(round, p.newLateRequestFault(p.getSinkLink()))
		}
	}
	round = append(round, r.processes[random.IntN(len(r.processes))].newRestartFault("SIGTERM", syscall.SIGTERM))
	for _, kind := range []devserver.Kind{devserver.Postgres, devserver.Qdrant} {
		crash, restart := r.newServerFaults(kind)
		round = append(round, crash, restart)
	}
	return slices.Concat(round, r.listOperatorFaults(random), r.broker.listFaults(r, random))
}
