package admin

import (
	"context"
	"slices"

	"indexrelay/document"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/report"
)

// rowsPerTransaction bounds the rows of one transaction, so that locks are short and an interrupted command keeps its
// progress.
const rowsPerTransaction = 1000

// RetryRequest is a request to reset dead rows. An empty filter field matches every row.
type RetryRequest struct {
	report.DeadFilter
	DryRun bool
	// Progress is called with the number of rows matched so far.
	Progress func(done int64)
}

// RetryResult counts the dead rows of a Retry.
type RetryResult struct {
	DryRun  bool  `json:"dry_run"`
	Matched int64 `json:"matched"`
	// Retried is Matched minus the rows that another transaction had locked or reset.
	Retried int64 `json:"retried"`
}

// Run makes one pass over the rows, so it terminates even if they become dead again immediately.
func (r RetryRequest) Run(ctx context.Context, db *postgres.DB) (RetryResult, error) {
	result := RetryResult{DryRun: r.DryRun}
	sinks, err := resolveSinkNames(ctx, db, slices.DeleteFunc([]string{r.Sink}, func(name string) bool { return name == "" })...)
	if err != nil {
		return result, err
	}
	r.ProductID, _ = document.CanonicalizeID(r.ProductID)
	for _, r.Sink = range sinks {
		if err := r.retrySink(ctx, db, &result); err != nil {
			return result, err
		}
	}
	return result, nil
}

func (r RetryRequest) retrySink(ctx context.Context, db *postgres.DB, result *RetryResult) error {
	for after := (report.DeadRow{}); ; {
		rows, err := report.ListDeadRows(ctx, db, r.DeadFilter, after, rowsPerTransaction)
		if err != nil || len(rows) == 0 {
			return err
		}
		after = rows[len(rows)-1]
		if !r.DryRun {
			ids := make([]string, len(rows))
			for i, row := range rows {
				ids[i] = row.ProductID
			}
			resetCount, err := outbox.ResetDeadRows(ctx, db, r.Sink, ids)
			if err != nil {
				return err
			}
			result.Retried += int64(resetCount)
		}
		result.Matched += int64(len(rows))
		r.Progress(result.Matched)
	}
}
