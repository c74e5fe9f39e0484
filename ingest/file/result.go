package file

import (
	"fmt"
	"time"

	"indexrelay/internal/humanize"
)

// maxBadRecords bounds Result.BadRecords; relay.rejected has them all.
const maxBadRecords = 100

// Result is the result of an import.
type Result struct {
	Summary
	AsOf *time.Time `json:"as_of"`
	// Complete says that the input was read to its end.
	Complete   bool        `json:"complete"`
	BadRecords []BadRecord `json:"bad_records"`
}

// Summary counts the records by outcome.
type Summary struct {
	Records int64 `json:"records"`
	Loaded  int64 `json:"loaded"`
	// Unchanged were stored by an earlier run.
	Unchanged int64 `json:"unchanged"`
	// Kept lost to a newer event.
	Kept     int64 `json:"kept"`
	Rejected int64 `json:"rejected"`
}

// BadRecord is a record that was stored in relay.rejected.
type BadRecord struct {
	Line int64 `json:"line"`
	// Record counts from 1, and identifies it in an array that is all on one line.
	Record int64  `json:"record"`
	Reason string `json:"reason"`
}

func (record BadRecord) String() string {
	if record.Record == record.Line {
		return fmt.Sprintf("line %d: %s", record.Line, record.Reason)
	}
	return fmt.Sprintf("line %d (record %d): %s", record.Line, record.Record, record.Reason)
}

// FormatLines returns the summary as sentences.
func (r Result) FormatLines() []string {
	lines := []string{fmt.Sprintf("Read %s: %s loaded, %s unchanged, %s kept a newer event, %s rejected.",
		humanize.FormatQuantity(r.Records, "record"), humanize.FormatCount(r.Loaded), humanize.FormatCount(r.Unchanged), humanize.FormatCount(r.Kept), humanize.FormatCount(r.Rejected))}
	switch {
	case r.Kept > 0 && r.AsOf == nil:
		lines = append(lines, "A record with no updated_at counts as older than every live event, however recent the file is. "+
			"With --as-of TIME, when the export began, it replaces events from before that time. A higher version or a later updated_at stays either way.")
	case r.Kept > 0:
		lines = append(lines, "The events that were kept are later than --as-of or than the record's updated_at, or have a higher version. "+
			"indexrelay trace ID says which.")
	}
	if r.Rejected > 0 {
		lines = append(lines, "The bad records are in relay.rejected. Change a setting and run indexrelay retry --rejected, "+
			"or import a corrected file and drop them with indexrelay retry --rejected --discard --cause CAUSE.")
	}
	return lines
}
