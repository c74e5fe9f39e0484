package target

import (
	"context"

	"golang.org/x/sync/errgroup"

	"indexrelay/outbox/report"
	"indexrelay/workers"
)

const (
	// PageSize is the number of products in one request.
	PageSize         = 1000
	maxPagesInFlight = 4
)

// ProcessPages calls consume for each page that produce emits, with up to maxPagesInFlight calls running
// concurrently.
func ProcessPages[Page any](ctx context.Context, produce func(context.Context, func(Page) error) error, consume func(context.Context, Page) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1 + maxPagesInFlight)
	group.Go(func() error {
		return produce(ctx, func(page Page) error {
			group.Go(func() error { return consume(ctx, page) })
			return ctx.Err()
		})
	})
	return group.Wait()
}

// FindKnownEntries is report.FindKnownProducts for the entries' product ids.
func (s Service) FindKnownEntries(ctx context.Context, entries []workers.Entry) (known []bool, fence int64, err error) {
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ProductID
	}
	return report.FindKnownProducts(ctx, s.DB, ids)
}
