package verify

import (
	"indexrelay/internal/target"
)

// Findings describes how a sink differs from Postgres. A product is in at most one category.
type Findings struct {
	// Checked counts the products in Postgres, deleted ones included.
	Checked int64 `json:"checked"`
	// Pending counts the products that could not be compared because a change was in flight.
	Pending int64 `json:"pending"`

	Missing   target.Sample `json:"missing"`
	Different target.Sample `json:"different"`
	// Orphaned are deleted products that the sink still holds.
	Orphaned target.Sample `json:"orphaned"`
	// Unknown are items that indexrelay did not write and no event accounts for.
	Unknown target.Sample `json:"unknown"`
	// Dead are products that differ because their rows are dead.
	Dead target.Sample `json:"dead"`
	// Ahead hold the effect of an event that Postgres lacks.
	Ahead target.Sample `json:"ahead"`
}

// CountAll returns the number of findings in all categories.
func (f *Findings) CountAll() int64 {
	return f.countRewritable() + f.Unknown.Count + f.Dead.Count + f.Ahead.Count
}

func (f *Findings) countRewritable() int64 {
	return f.Missing.Count + f.Different.Count + f.Orphaned.Count
}

// SinkResult is the outcome for one sink.
type SinkResult struct {
	Sink   string `json:"sink"`
	Target string `json:"target"`
	*Findings
	// DatabaseBehind means that nothing is written to any sink until a replay and `resume`.
	DatabaseBehind bool          `json:"database_behind"`
	Repair         *RepairResult `json:"repair,omitempty"`
}

// RepairResult is the outcome of a repair.
type RepairResult struct {
	Rewritten int64 `json:"rewritten"`
	Removed   int64 `json:"removed"`
	// Delivered is false if the rewrites are only queued, because the sink is paused or stalled.
	Delivered bool `json:"delivered"`
	// Remaining holds the findings of a pass after the repair.
	Remaining *Findings `json:"remaining"`
}

// IsConsistent reports whether the sink matches Postgres, after the repair if there was one.
func (r SinkResult) IsConsistent() bool {
	if r.Repair != nil {
		return r.Repair.Delivered && r.Repair.Remaining.CountAll() == 0
	}
	return r.CountAll() == 0
}
