package admin

import (
	"context"
	"fmt"

	"indexrelay/ingest"
	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/report"
)

// diagnoseSources adds a problem for each source that fails repeatedly.
func diagnoseSources(ctx context.Context, db *postgres.DB, status *Status) (err error) {
	if status.FailingSources, err = report.ListSourceFailures(ctx, db); err != nil {
		return err
	}
	for _, failure := range status.FailingSources {
		source, duration, cause := describeSource(failure.Source), humanize.FormatSeconds(failure.FailingSeconds), formatSentence(failure.Error)
		problem := Problem{
			Code:    "source_failing",
			Message: fmt.Sprintf("In an ingester, %s has been failing for %s: %s", source, duration, cause),
			Next:    "correct the cause; the messages wait, and the ingester retries automatically",
		}
		if failure.Stopped {
			problem.Message = fmt.Sprintf("An ingester stopped %s ago because %s failed: %s", duration, source, cause)
			problem.Next = "correct the ingester's settings and start it again"
		}
		status.Problems = append(status.Problems, problem)
	}
	return nil
}

func describeSource(source string) string {
	if source == ingest.CommitStage {
		return "the commit to Postgres"
	}
	return "source " + source
}
