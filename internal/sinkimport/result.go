package sinkimport

import (
	"io"
	"maps"
	"slices"

	"indexrelay/internal/humanize"
	"indexrelay/internal/target"
	"indexrelay/internal/terminal"
)

// Result is the outcome of LoadProducts.
type Result struct {
	Loaded int64 `json:"loaded"`
	// Known counts the products that Postgres already had, which are left as they are.
	Known int64 `json:"known"`
	// OnlyIn has, by sink, the products that the other lacks.
	OnlyIn  map[string]*target.Sample `json:"only_in"`
	Invalid *target.Sample            `json:"invalid"`
}

// CountSkipped counts the products that could not be loaded.
func (r Result) CountSkipped() int64 {
	count := r.Invalid.Count
	for _, sample := range r.OnlyIn {
		count += sample.Count
	}
	return count
}

// Print names the products that were left out, and then the totals.
func (r Result) Print(out io.Writer) error {
	rows := r.Invalid.FormatRows("invalid")
	for _, sink := range slices.Sorted(maps.Keys(r.OnlyIn)) {
		rows = append(rows, r.OnlyIn[sink].FormatRows("only in "+sink)...)
	}
	var p terminal.Page
	p.AddTable([]string{"LEFT OUT", "ID", "DETAIL"}, rows)
	p.AddLinef("Loaded %s; %s known already, %s left out.", humanize.FormatQuantity(r.Loaded, "product"), humanize.FormatCount(r.Known), humanize.FormatCount(r.CountSkipped()))
	if r.CountSkipped() > 0 {
		p.AddLinef("Those stay in the sinks as they are. Publish each again, or its delete, before a rebuild.")
	}
	return p.Print(out)
}
