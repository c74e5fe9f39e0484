package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
)

// diagnosePipeline sets the problems that belong to no single sink.
func diagnosePipeline(ctx context.Context, db *postgres.DB, status *Status) error {
	blockers, err := report.ListVacuumBlockers(ctx, db, minVacuumBlockerAge)
	if err != nil {
		return err
	}
	installation, err := registry.ReadInstallation(ctx, db)
	if err != nil {
		return err
	}
	problems := []Problem{}
	if installation.Behind {
		problems = append(problems, newBehindProblem(installation))
	}
	for i := range status.Sinks {
		addPipelineDiagnosis(&status.Sinks[i], installation)
	}
	if len(status.Sinks) == 0 {
		problems = append(problems, Problem{"no_sinks", "No sink is registered. A worker registers its own when it first starts.", "indexrelay run"})
	}
	if status.Enqueued.LagSeconds > minStalledLag.Seconds() {
		problems = append(problems, Problem{"no_ingester",
			fmt.Sprintf("An event from relay.enqueue has waited %s: no ingester runs, or none keeps up.", humanize.FormatSeconds(status.Enqueued.LagSeconds)),
			"indexrelay ingest"})
	}
	for _, blocker := range blockers {
		problems = append(problems, newVacuumProblem(blocker))
	}
	status.Problems = problems
	return nil
}

func addPipelineDiagnosis(sink *SinkStatus, installation registry.Installation) {
	if installation.Behind && sink.State != StatePaused {
		sink.State = StateStalled
		sink.Problems = slices.DeleteFunc(sink.Problems, func(p Problem) bool { return p.Code == "not_moving" })
	}
	for _, cause := range sink.DeadCauses {
		if cause.Cause == wrongVectorSizeCause && cause.Count > maxWrongSizeRows {
			sink.Problems = append(sink.Problems, Problem{"wrong_vector_size",
				fmt.Sprintf("The collection rejects the vectors of %s: %s", humanize.FormatQuantity(cause.Count, "product"), formatSentence(cause.Detail())),
				getCauseAdvice(sink.Name, cause)})
		}
	}
}

func newBehindProblem(installation registry.Installation) Problem {
	replayFrom := installation.ReplayFrom.UTC().Format(time.RFC3339)
	return Problem{databaseBehindCode,
		fmt.Sprintf("The database is behind the sinks, as after a restore or an asynchronous failover: %s Nothing is written to any sink, and ingest continues.", formatSentence(installation.Evidence)),
		fmt.Sprintf("replay the broker from %s, repeat every import and forget since then, and when the replay is complete run indexrelay resume", replayFrom)}
}

func newVacuumProblem(blocker report.VacuumBlocker) Problem {
	description := blocker.Kind + " " + blocker.Name
	if blocker.Owner != "" {
		description += " (" + blocker.Owner + ")"
	}
	age := "is " + humanize.FormatCount(blocker.TransactionsBehind) + " transactions behind"
	if blocker.OpenFor > 0 {
		age = "has been open for " + humanize.FormatSeconds(blocker.OpenFor.Seconds())
	}
	name := "'" + strings.ReplaceAll(blocker.Name, "'", "''") + "'"
	next := "SELECT pg_terminate_backend(" + blocker.Name + "); -- if it is safe to terminate"
	switch blocker.Kind {
	case "prepared transaction":
		next = "ROLLBACK PREPARED " + name + "; -- or COMMIT PREPARED"
	case "replication slot":
		next = "SELECT * FROM pg_replication_slots WHERE slot_name = " + name + "; -- restart its consumer, or drop it"
	}
	return Problem{"vacuum_blocked", fmt.Sprintf("Vacuum is blocked, so the queue slows down: %s %s.", description, age), next}
}
