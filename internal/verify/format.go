package verify

import (
	"io"
	"strings"

	"indexrelay/internal/humanize"
	"indexrelay/internal/target"
	"indexrelay/internal/terminal"
)

var categoryNames = []string{"missing", "different", "orphaned", "unknown", "dead", "ahead"}

func (f *Findings) listSamples() []*target.Sample {
	return []*target.Sample{&f.Missing, &f.Different, &f.Orphaned, &f.Unknown, &f.Dead, &f.Ahead}
}

// PrintResults writes the counts, the example products and the suggested next steps to out.
func PrintResults(out io.Writer, results []SinkResult) error {
	var counts, examples [][]string
	for _, result := range results {
		row := []string{result.Sink, humanize.FormatCount(result.Checked), humanize.FormatCount(result.Pending)}
		for i, sample := range result.listSamples() {
			row = append(row, humanize.FormatCount(sample.Count))
			examples = append(examples, sample.FormatRows(result.Sink, categoryNames[i])...)
		}
		counts = append(counts, row)
	}
	var page terminal.Page
	page.AddTable(strings.Fields("SINK CHECKED PENDING "+strings.ToUpper(strings.Join(categoryNames, " "))), counts)
	page.AddTable([]string{"SINK", "FINDING", "ID", "DETAIL"}, examples)
	for _, result := range results {
		addAdvice(&page, result)
	}
	return page.Print(out)
}

func addAdvice(page *terminal.Page, result SinkResult) {
	remaining := result.Findings
	if repair := result.Repair; repair != nil {
		remaining = repair.Remaining
		verb := "rewrote"
		if !repair.Delivered {
			verb = "queued"
		}
		page.AddLinef("%s: %s %s and removed %s.", result.Sink, verb, humanize.FormatQuantity(repair.Rewritten, "product"), humanize.FormatQuantity(repair.Removed, "unknown item"))
	}
	switch {
	case result.IsConsistent() && remaining.Pending > 0:
		page.AddLinef("%s matches Postgres, except for %s with a change in flight.", result.Sink, humanize.FormatQuantity(remaining.Pending, "product"))
	case result.IsConsistent():
		page.AddLinef("%s matches Postgres.", result.Sink)
	case remaining.Ahead.Count > 0:
		page.AddLinef("%s is ahead of Postgres, as after a restore from backup. Replay the broker from before the backup, or accept the loss with --repair --rewind.", result.Sink)
		return
	}
	if result.DatabaseBehind {
		page.AddLinef("Nothing is written to %s until you run `indexrelay resume`, once the replay is complete.", result.Sink)
		return
	}
	if remaining.countRewritable() > 0 {
		page.AddLinef("%s: to repair %s, run `indexrelay verify %[1]s --repair`.", result.Sink, humanize.FormatQuantity(remaining.countRewritable(), "product"))
	}
	if remaining.Unknown.Count > 0 {
		page.AddLinef("%s holds %s unknown to indexrelay. Keep them with `indexrelay import --from-sinks`, or use --repair --remove-unknown.",
			result.Sink, humanize.FormatQuantity(remaining.Unknown.Count, "item"))
	}
	if remaining.Dead.Count > 0 {
		page.AddLinef("%s has %s; `indexrelay status` shows the causes.", result.Sink, humanize.FormatQuantity(remaining.Dead.Count, "dead row"))
	}
}
