package console

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"indexrelay/internal/admin"
	"indexrelay/internal/humanize"
	"indexrelay/outbox/report"
)

const noticeDisplayPeriod = 20 * time.Second

// actionFunc performs the action of a form. Its result is shown as a notice.
type actionFunc func(ctx context.Context, form url.Values, progress func(done int64)) (fmt.Stringer, error)

// newActionHandler returns a handler that calls run in the background under ctx, not under the request's
// context: retrying a million rows takes longer than a request. required lists the mandatory form fields.
func (c *Console) newActionHandler(ctx context.Context, run actionFunc, required ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			http.Error(w, "The form is malformed.", http.StatusBadRequest)
			return
		}
		if missingIndex := slices.IndexFunc(required, func(name string) bool { return r.Form.Get(name) == "" }); missingIndex >= 0 {
			http.Error(w, "The field "+required[missingIndex]+" is required.", http.StatusBadRequest)
			return
		}
		form, path, done := r.Form, r.URL.Path, make(chan struct{})
		if job := c.jobs.startJob(path + "?" + form.Encode()); job != nil {
			go func() {
				defer close(done)
				result, err := run(ctx, form, func(rows int64) {
					c.jobs.updateJob(job, "Working: "+humanize.FormatCount(rows)+" so far…", jobRunning)
				})
				if err != nil {
					c.log.Error("a console action failed", "action", path, "error", err)
					c.jobs.updateJob(job, "Failed: "+err.Error(), jobFailed)
				} else {
					c.log.Info("console action", "action", path, "sink", form.Get("sink"), "result", result.String())
					c.jobs.updateJob(job, result.String(), jobSucceeded)
				}
				waitBriefly(c.sampler.requestRefresh())
			}()
		}
		waitBriefly(done)
		http.Redirect(w, r, "/", http.StatusSeeOther)
	}
}

func (c *Console) newPauseAction(paused bool) actionFunc {
	return func(ctx context.Context, form url.Values, _ func(int64)) (fmt.Stringer, error) {
		return admin.SetPaused(ctx, c.db, paused, form.Get("sink"))
	}
}

func (c *Console) retryDeadRows(ctx context.Context, form url.Values, progress func(int64)) (fmt.Stringer, error) {
	filter := report.DeadFilter{Sink: form.Get("sink"), Cause: form.Get("cause"), ProductID: form.Get("product")}
	return admin.RetryRequest{DeadFilter: filter, Progress: progress}.Run(ctx, c.db)
}

func (c *Console) newReplayAction(discard bool) actionFunc {
	return func(ctx context.Context, form url.Values, progress func(int64)) (fmt.Stringer, error) {
		filter := report.RejectedFilter{Cause: form.Get("cause")}
		return admin.RejectedRetryRequest{RejectedFilter: filter, Decoder: c.decoder, Discard: discard, Progress: progress}.Run(ctx, c.db)
	}
}

// jobState is also a notice's CSS class.
type jobState string

const (
	jobRunning   jobState = "running"
	jobSucceeded jobState = "succeeded"
	jobFailed    jobState = "failed"
)

// notice shows an action's progress or result to every user of the console.
type notice struct {
	Text      string
	Outcome   jobState
	request   string
	updatedAt time.Time
}

// jobs tracks the running and recently finished actions, newest first.
type jobs struct {
	mu      sync.Mutex
	notices []*notice
}

// startJob returns nil if the same request is still running, as after a double click.
func (j *jobs) startJob(request string) *notice {
	j.mu.Lock()
	defer j.mu.Unlock()
	if slices.ContainsFunc(j.notices, func(n *notice) bool { return n.request == request && n.Outcome == jobRunning }) {
		return nil
	}
	j.notices = slices.DeleteFunc(j.notices, func(n *notice) bool { return n.Outcome != jobRunning })
	j.notices = slices.Insert(j.notices, 0, &notice{Text: "Working…", Outcome: jobRunning, request: request})
	return j.notices[0]
}

func (j *jobs) updateJob(job *notice, text string, state jobState) {
	j.mu.Lock()
	defer j.mu.Unlock()
	job.Text, job.Outcome, job.updatedAt = text, state, time.Now()
}

func (j *jobs) listRecent() (notices []notice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, n := range j.notices {
		if n.Outcome == jobRunning || time.Since(n.updatedAt) < noticeDisplayPeriod {
			notices = append(notices, *n)
		}
	}
	return notices
}
