// Package admin inspects and controls the pipeline. The commands and the console both use it.
package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/report"
)

// maxCauses bounds each list of causes, because a producer can send any number of invalid field names.
const maxCauses = 20

// Status is a snapshot of the pipeline.
type Status struct {
	At       time.Time            `json:"at"`
	Sinks    []SinkStatus         `json:"sinks"`
	Rejected RejectedStatus       `json:"rejected"`
	Enqueued report.InboxOverview `json:"enqueued"`
	// FailingSources has the sources that fail repeatedly in at least one ingester.
	FailingSources []report.SourceFailure `json:"failing_sources"`
	// DeadLetters is set by AddDeadLetters.
	DeadLetters *DeadLetters `json:"dead_letters,omitempty"`
	// Problems are those that belong to no single sink.
	Problems []Problem `json:"problems"`
}

// SinkStatus is one sink's part of a Status.
type SinkStatus struct {
	report.SinkOverview
	State      State          `json:"state"`
	Problems   []Problem      `json:"problems"`
	DeadCauses []report.Cause `json:"dead_causes"`
}

// RejectedStatus describes the invalid messages in relay.rejected.
type RejectedStatus struct {
	Count  int64          `json:"count"`
	Causes []report.Cause `json:"causes"`
}

// ReadStatus reads and diagnoses the pipeline. Its cost is proportional to the undelivered rows.
func ReadStatus(ctx context.Context, db *postgres.DB) (status Status, err error) {
	if status.At, err = db.ReadClock(ctx); err != nil {
		return Status{}, err
	}
	sinks, err := report.ListSinkOverviews(ctx, db)
	if err != nil {
		return Status{}, err
	}
	status.Sinks = make([]SinkStatus, len(sinks))
	for i, overview := range sinks {
		sink := &status.Sinks[i]
		sink.SinkOverview = overview
		sink.State, sink.Problems = diagnoseSink(overview)
		if sink.DeadCauses, err = report.ListDeadCauses(ctx, db, sink.Name, maxCauses); err != nil {
			return Status{}, err
		}
	}
	if status.Rejected.Causes, status.Rejected.Count, err = report.ListRejectedCauses(ctx, db, maxCauses); err != nil {
		return Status{}, err
	}
	if status.Enqueued, err = report.ReadInboxOverview(ctx, db); err != nil {
		return Status{}, err
	}
	if err := diagnosePipeline(ctx, db, &status); err != nil {
		return Status{}, err
	}
	if err := diagnoseSources(ctx, db, &status); err != nil {
		return Status{}, err
	}
	return status, nil
}

// CheckLag returns an error that names the first part of the pipeline to lag by more than limit, or nil.
func (s Status) CheckLag(limit time.Duration) error {
	if len(s.Sinks) == 0 {
		return fmt.Errorf("no sink is registered, so nothing is delivered within %s", limit)
	}
	if slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Code == databaseBehindCode }) {
		return fmt.Errorf("the database is behind the sinks, so nothing is delivered within %s", limit)
	}
	for _, sink := range s.Sinks {
		if sink.LagSeconds > limit.Seconds() {
			return fmt.Errorf("sink %s lags by %s, more than %s", sink.Name, humanize.FormatSeconds(sink.LagSeconds), limit)
		}
	}
	if s.Enqueued.LagSeconds > limit.Seconds() {
		return fmt.Errorf("an enqueued event has waited %s, more than %s", humanize.FormatSeconds(s.Enqueued.LagSeconds), limit)
	}
	for _, failure := range s.FailingSources {
		if failure.FailingSeconds > limit.Seconds() {
			return fmt.Errorf("%s has been failing for %s, more than %s", describeSource(failure.Source), humanize.FormatSeconds(failure.FailingSeconds), limit)
		}
	}
	return nil
}
