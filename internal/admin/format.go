package admin

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"indexrelay/internal/humanize"
	"indexrelay/internal/terminal"
	"indexrelay/outbox/report"
)

// Print writes the status to out as text.
func (s Status) Print(out io.Writer) error {
	var page terminal.Page
	rows := make([][]string, len(s.Sinks))
	for i, sink := range s.Sinks {
		rows[i] = []string{sink.Name, string(sink.State), humanize.FormatCount(sink.Workers), humanize.FormatCount(sink.Pending), humanize.FormatCount(sink.Processing),
			humanize.FormatCount(sink.Dead), humanize.FormatSeconds(sink.LagSeconds), humanize.FormatRate(sink.Rate)}
	}
	page.AddTable([]string{"SINK", "STATE", "WORKERS", "PENDING", "PROCESSING", "DEAD", "LAG", "RATE"}, rows)
	if s.Enqueued.Waiting > 0 {
		page.AddLinef("Waiting for an ingester: %s, the oldest for %s.", humanize.FormatQuantity(s.Enqueued.Waiting, "enqueued event"), humanize.FormatSeconds(s.Enqueued.LagSeconds))
		page.EndParagraph()
	}
	if s.DeadLetters != nil {
		page.AddLinef("Dead-letter queue %s: %s.", s.DeadLetters.Queue, humanize.FormatQuantity(int64(s.DeadLetters.Depth), "message"))
		page.EndParagraph()
	}
	addProblems(&page, "", s.Problems)
	for _, sink := range s.Sinks {
		addProblems(&page, sink.Name+": ", sink.Problems)
	}
	for _, sink := range s.Sinks {
		addCauses(&page, sink.Name+": "+humanize.FormatQuantity(sink.Dead, "dead row"), "EXAMPLE PRODUCT", sink.DeadCauses,
			"indexrelay retry --sink="+humanize.QuoteShellWord(sink.Name), func(cause report.Cause) string { return getCauseAdvice(sink.Name, cause) })
	}
	addCauses(&page, humanize.FormatQuantity(s.Rejected.Count, "rejected message"), "EXAMPLE MESSAGE", s.Rejected.Causes,
		"indexrelay retry --rejected", func(report.Cause) string { return "" })
	return page.Print(out)
}

func addProblems(page *terminal.Page, prefix string, problems []Problem) {
	for _, problem := range problems {
		page.AddLinef("%s%s", prefix, problem.Message)
		page.AddLinef("  Next: %s", problem.Next)
		page.EndParagraph()
	}
}

// addCauses adds a table of causes and their advice. retryCommand is suggested for the first cause with no advice.
func addCauses(page *terminal.Page, heading, idColumn string, causes []report.Cause, retryCommand string, getAdvice func(report.Cause) string) {
	if len(causes) == 0 {
		return
	}
	rows := make([][]string, len(causes))
	for i, cause := range causes {
		rows[i] = []string{humanize.FormatCount(cause.Count), cause.Cause, cause.ExampleID, humanize.Truncate(cause.Detail(), 100)}
	}
	page.AddLinef("%s", heading)
	page.AddRows([]string{"COUNT", "CAUSE", idColumn, "DETAIL"}, rows)
	isRetryShown := false
	for _, cause := range causes {
		if advice := getAdvice(cause); advice != "" {
			page.AddLinef("  Next, for %s: %s", humanize.QuoteShellWord(cause.Cause), advice)
		} else if !isRetryShown {
			page.AddLinef("  Next, once the cause is fixed: %s --cause=%s", retryCommand, humanize.QuoteShellWord(cause.Cause))
			isRetryShown = true
		}
	}
	page.EndParagraph()
}

// Print writes the trace to out as text.
func (t Trace) Print(out io.Writer) error {
	var page terminal.Page
	for _, product := range t.Products {
		addProductTrace(&page, product)
	}
	if len(t.Rejected) > 0 {
		rows := make([][]string, len(t.Rejected))
		for i, message := range t.Rejected {
			rows[i] = []string{humanize.FormatTime(message.ReceivedAt), message.Source, message.MessageID, message.Reason}
		}
		page.AddLinef("Rejected messages")
		page.AddRows([]string{"RECEIVED", "SOURCE", "MESSAGE", "REASON"}, rows)
	}
	return page.Print(out)
}

func addProductTrace(page *terminal.Page, product ProductTrace) {
	state := "deleted"
	if !product.Deleted {
		state = humanize.FormatQuantity(product.Dimensions, "dimension")
	}
	page.AddLinef("Product %s (%s)", product.ProductID, state)
	page.AddLinef("%s", humanize.Truncate(string(product.Document), 300))
	page.EndParagraph()

	rows := make([][]string, len(product.Events))
	for i, event := range product.Events {
		version := "-"
		if event.Version != nil {
			version = strconv.FormatInt(*event.Version, 10)
		}
		rows[i] = []string{event.Source, event.MessageID, event.Op(), version, humanize.FormatTime(event.Time()), event.Why}
	}
	page.AddRows([]string{"SOURCE", "MESSAGE", "OP", "VERSION", "TIME", "VERDICT"}, rows)
	if omittedCount := product.EventCount - int64(len(product.Events)); omittedCount > 0 {
		page.AddLinef("... and %s", humanize.FormatQuantity(omittedCount, "earlier event"))
	}
	page.EndParagraph()

	rows = make([][]string, len(product.Sinks))
	for i, sink := range product.Sinks {
		status := string(sink.Status)
		if sink.Paused {
			status += " (sink paused)"
		}
		rows[i] = []string{sink.Sink, status, strconv.Itoa(int(sink.Attempts)), sink.LastError}
	}
	page.AddRows([]string{"SINK", "STATUS", "ATTEMPTS", "LAST ERROR"}, rows)
	page.EndParagraph()
}

func (r PauseResult) String() string {
	switch {
	case r.Paused && r.Changed:
		return "Paused " + r.Sink + "."
	case r.Paused:
		return r.Sink + " was paused already."
	case r.Changed:
		return "Resumed " + r.Sink + "."
	}
	return r.Sink + " was not paused."
}

func (r PauseResults) String() string {
	sentences := make([]string, len(r))
	for i, sink := range r {
		sentences[i] = sink.String()
	}
	if len(r) > 0 && r[0].DatabaseBehind {
		sentences = append(sentences, "The database is behind, so nothing is written until `indexrelay resume` is run for every sink.")
	}
	return strings.Join(sentences, " ")
}

func (r RetryResult) String() string {
	switch {
	case r.Matched == 0:
		return "No dead row matches."
	case r.DryRun:
		return "Would retry " + humanize.FormatQuantity(r.Matched, "dead row") + "."
	case r.Retried < r.Matched:
		return fmt.Sprintf("Retrying %s of %s. Another transaction had locked or reset the rest; retry again once it has ended.",
			humanize.FormatCount(r.Retried), humanize.FormatQuantity(r.Matched, "dead row"))
	}
	return "Retrying " + humanize.FormatQuantity(r.Retried, "dead row") + "."
}

func formatFieldNames(fields []string) string {
	quoted := make([]string, len(fields))
	for i, field := range fields {
		quoted[i] = strconv.Quote(field)
	}
	return strings.Join(quoted, " or ")
}

func formatSentence(text string) string { return strings.TrimSuffix(text, ".") + "." }
