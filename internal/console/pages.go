package console

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	"indexrelay/internal/admin"
	"indexrelay/internal/humanize"
	"indexrelay/internal/terminal"
	"indexrelay/outbox/report"
)

const (
	pageRowCount   = 50
	maxTraceEvents = 200
	previewBytes   = 300
	// maxDocumentBytes bounds the displayed part of a product's document, which can have 16 MB.
	maxDocumentBytes = 8000
)

type overviewPage struct {
	// Status is nil until the first sample has been taken.
	Status *admin.Status
	// Stale is the error of the last sample, if it failed.
	Stale error
	Sinks []sinkCard
}

type sinkCard struct {
	admin.SinkStatus
	Charts []chart
}

func (c *Console) readOverviewPage(*http.Request) (overviewPage, error) {
	if c.sampler.getSnapshot().status == nil {
		waitBriefly(c.sampler.requestRefresh())
	}
	latest := c.sampler.getSnapshot()
	if latest.status == nil {
		return overviewPage{}, latest.err
	}
	view := overviewPage{Status: latest.status, Stale: latest.err}
	for _, sink := range latest.status.Sinks {
		view.Sinks = append(view.Sinks, sinkCard{sink, []chart{
			newChart("Backlog", sink.Name, latest.history, func(s sample) float64 { return s.backlog }),
			newChart("Writes per second", sink.Name, latest.history, func(s sample) float64 { return s.rate }),
		}})
	}
	return view, nil
}

type deadPage struct {
	report.DeadFilter
	Rows []report.DeadRow
	// Last is the cursor for the next page, or nil on the last page.
	Last *report.DeadRow
}

func (c *Console) readDeadPage(r *http.Request) (view deadPage, err error) {
	view.DeadFilter = report.DeadFilter{Sink: r.FormValue("sink"), Cause: r.FormValue("cause")}
	after := report.DeadRow{Cause: r.FormValue("after_cause"), ProductID: r.FormValue("after")}
	if view.Rows, err = report.ListDeadRows(r.Context(), c.db, view.DeadFilter, after, pageRowCount+1); len(view.Rows) > pageRowCount {
		view.Rows, view.Last = view.Rows[:pageRowCount], &view.Rows[pageRowCount-1]
	}
	return view, err
}

type rejectedPage struct {
	Cause    string
	Messages []report.RejectedMessage
	// Last is the cursor for the next page, or nil on the last page.
	Last *report.RejectedMessage
}

func (c *Console) readRejectedPage(r *http.Request) (view rejectedPage, err error) {
	view.Cause = r.FormValue("cause")
	request := report.RejectedPage{RejectedFilter: report.RejectedFilter{Cause: view.Cause}, Limit: pageRowCount + 1, BodyBytes: previewBytes}
	var after report.RejectedMessage
	if after.ID.UnmarshalText([]byte(r.FormValue("after"))) == nil && after.ReceivedAt.UnmarshalText([]byte(r.FormValue("after_time"))) == nil {
		request.After = &after
	}
	if view.Messages, err = report.ListRejectedMessages(r.Context(), c.db, request); len(view.Messages) > pageRowCount {
		view.Messages, view.Last = view.Messages[:pageRowCount], &view.Messages[pageRowCount-1]
	}
	return view, err
}

func (c *Console) readTracePage(r *http.Request) (admin.Trace, error) {
	id := strings.TrimSpace(r.FormValue("id"))
	if id == "" {
		return admin.Trace{}, nil
	}
	return admin.ReadTrace(r.Context(), c.db, id, maxTraceEvents)
}

// formatDocument indents a product's document, or truncates it if it exceeds maxDocumentBytes.
func formatDocument(document json.RawMessage) string {
	var text bytes.Buffer
	if len(document) > maxDocumentBytes || json.Indent(&text, document, "", "  ") != nil {
		return terminal.EscapeControlCharacters(humanize.Truncate(string(document), maxDocumentBytes))
	}
	lines := strings.Split(text.String(), "\n")
	for i, line := range lines {
		lines[i] = terminal.EscapeControlCharacters(line)
	}
	return strings.Join(lines, "\n")
}
