package rebuild

import (
	"fmt"
	"io"
	"strings"

	"indexrelay/internal/humanize"
	"indexrelay/internal/terminal"
	"indexrelay/outbox/registry"
)

func (r RemoveResult) String() string {
	text := fmt.Sprintf("Removed sink %s and its %s.", r.Sink, humanize.FormatQuantity(r.Rows, "row"))
	if r.Dropped {
		return text + " " + r.Target + " is deleted."
	} else if r.Target != "" {
		return text + " " + r.Target + " is kept, and is no longer written to."
	}
	return text
}

func (r TakeOverResult) String() string {
	text := fmt.Sprintf("Sink %s owns %s.", r.Sink, r.Target)
	if len(r.FormerOwners) > 0 {
		text += " It belonged to " + strings.Join(r.FormerOwners, " and ") + ", whose workers stop."
	}
	if r.DatabaseBehind {
		text += " The database is behind it; `indexrelay status` shows the time to replay from."
	}
	return text
}

// Print writes both targets and the suggested next commands to out.
func (r *SwitchResult) Print(out io.Writer) error {
	standby := registry.StandbyName(r.Sink)
	formatRow := func(sink string, target Target) []string {
		return []string{sink, target.Name, strings.Join(target.Fields, ","), formatOptions(target.Options)}
	}
	header, rows := []string{"SINK", "TARGET", "FIELDS", "OPTIONS"}, [][]string{formatRow(r.Sink, r.Live), formatRow(standby, r.Standby)}
	if rows[0][3]+rows[1][3] == "" {
		header, rows[0], rows[1] = header[:3], rows[0][:3], rows[1][:3]
	}
	var page terminal.Page
	page.AddTable(header, rows)
	if r.Switched {
		page.AddLinef("Alias %s now points to %s. Give the workers its settings at your next deployment.", r.Alias, r.Live.Name)
	} else {
		page.AddLinef("Alias %s still points to %s.", r.Alias, r.Live.Name)
	}
	if r.Dead > 0 {
		page.AddLinef("The target that was filled has %s; `indexrelay status` shows the causes.", humanize.FormatQuantity(r.Dead, "dead row"))
	}
	page.AddLinef("Both targets are written to. To use %s: indexrelay sink switch %s", r.Standby.Name, r.Sink)
	page.AddLinef("To remove it, which is required before another rebuild: indexrelay sink remove %s --drop-target", standby)
	return page.Print(out)
}

func formatOptions(options registry.Options) string {
	var pairs []string
	for _, name := range options.ListNames() {
		pairs = append(pairs, name+"="+options[name])
	}
	return strings.Join(pairs, " ")
}
