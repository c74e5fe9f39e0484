package admin

import (
	"fmt"

	"indexrelay/internal/humanize"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
	"indexrelay/workers"
)

func diagnoseSink(sink report.SinkOverview) (State, []Problem) {
	problems := []Problem{}
	addProblem := func(code, message, next string) { problems = append(problems, Problem{code, message, next}) }
	liveness := sink.Liveness()
	hasWorker := liveness.HasLiveWorker()

	if sink.Paused {
		addProblem("paused", "It is paused. Changes are queued, and none is lost.", "indexrelay resume "+humanize.QuoteShellWord(sink.Name))
	}
	switch {
	case sink.ConfigProblem != "":
		addProblem("settings_changed", "A worker stopped because its settings do not match the sink: "+formatSentence(sink.ConfigProblem),
			"correct the worker's settings and start it again")
	case !hasWorker:
		lastSeen := "None has sent a heartbeat yet."
		if sink.LastHeartbeat != nil {
			lastSeen = "The last one was seen " + humanize.FormatSeconds(liveness.HeartbeatAge.Seconds()) + " ago."
		}
		addProblem("no_worker", "No live worker. "+lastSeen, formatWorkerCommand(sink))
	}
	isStalled := sink.Rate == 0 && sink.LagSeconds > minStalledLag.Seconds()
	switch {
	case sink.LastError == workers.ErrDatabaseBehind.Error(): // diagnosePipeline reports it
	case hasWorker && sink.LastError != "":
		addProblem("sink_error", "The sink fails: "+formatSentence(sink.LastError), "fix the sink; its rows stay queued, and are retried automatically")
	case hasWorker && !sink.Paused && isStalled:
		addProblem("not_moving", "Workers run but write nothing: an open transaction has locked the rows, or the lease of a killed worker has not expired.",
			"SELECT * FROM relay.vacuum_blockers; -- lists the open transactions")
	}
	if sink.Unmarked {
		addProblem("target_unmarked", "The workers may not write the target's metadata, so it names no owner, and only its items and the other sinks show a restored database.",
			"give the workers permission to update the index's mapping or the collection, and restart them")
	}
	if len(sink.MissingFields) > 0 {
		addProblem("missing_field", fmt.Sprintf("No product has the listed field %s.", formatFieldNames(sink.MissingFields)),
			"if it is misspelled, correct the field list and run indexrelay rebuild "+humanize.QuoteShellWord(registry.LiveName(sink.Name)))
	}

	switch {
	case sink.Paused:
		return StatePaused, problems
	case !hasWorker, isStalled, sink.LastError != "" && sink.Rate == 0:
		return StateStalled, problems
	case sink.LastError != "":
		return StateFailing, problems
	case sink.LagSeconds > maxNormalLag.Seconds():
		return StateCatchingUp, problems
	}
	return StateOK, problems
}

// getCauseAdvice returns the next step for a sink's dead rows with that cause, or "" if it is a plain retry.
func getCauseAdvice(sink string, cause report.Cause) string {
	switch cause.Cause {
	case wrongVectorSizeCause:
		return "publish those products with the collection's size or, if their size is the correct one, run indexrelay rebuild " + humanize.QuoteShellWord(registry.LiveName(sink))
	case workers.RewindCause:
		return "replay from an earlier time or publish those products again, or accept the loss with indexrelay verify " + humanize.QuoteShellWord(sink) + " --repair --rewind"
	}
	return ""
}

func formatWorkerCommand(sink report.SinkOverview) string {
	name := registry.LiveName(sink.Name) // a sink's workers serve its standby too
	if name == sink.Kind {
		return "indexrelay worker " + sink.Kind
	}
	return "indexrelay worker " + sink.Kind + " --sink-name " + humanize.QuoteShellWord(name)
}
