package main

import (
	"context"
	"errors"

	"indexrelay/document"
	"indexrelay/internal/admin"
	"indexrelay/internal/apperror"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/report"
)

// The filters are pointers so that an empty one, from a script's unset variable, is not taken for "all".
type retryCommand struct {
	Output  outputSettings `embed:""`
	Cause   *string        `help:"Only this cause, as status prints it."`
	DryRun  bool           `help:"Count, and change nothing."`
	Sink    *string        `group:"Dead rows" help:"Only this sink."`
	Product *string        `group:"Dead rows" placeholder:"ID" help:"Only this product."`

	Rejected bool            `group:"Rejected messages" help:"Validate rejected messages again, instead of retrying dead rows."`
	Message  *string         `group:"Rejected messages" placeholder:"ID" help:"Only this message."`
	Discard  bool            `group:"Rejected messages" help:"Delete them for good. Needs --cause or --message."`
	Format   document.Format `embed:"" group:"Rejected messages"`
}

func (*retryCommand) Help() string {
	return `A rejected message keeps its first source time, so it cannot overwrite a later event. One whose order is unknown because of its priority is applied only if --cause or --message selects it. Exits 3 if messages are still invalid, or rows were locked.

Examples:

	indexrelay retry --dry-run
	indexrelay retry --sink qdrant --cause 'wrong vector size'
	indexrelay retry --product dc654c50-9df0-5c69-a70c-18b0b4ba902b
	PRODUCT_ID_FORMAT=any indexrelay retry --rejected
	indexrelay retry --rejected --discard --cause 'embedding: missing'`
}

func (c *retryCommand) validateFlags() error {
	for _, filter := range []*string{c.Cause, c.Sink, c.Product, c.Message} {
		if filter != nil && *filter == "" {
			return errors.New("--cause, --sink, --product and --message cannot be empty; leave one out to mean any")
		}
	}
	switch {
	case c.Rejected && (c.Sink != nil || c.Product != nil):
		return errors.New("a rejected message has no sink or product; pick it with --cause or --message")
	case !c.Rejected && (c.Discard || c.Message != nil):
		return errors.New("--discard and --message need --rejected")
	case c.Discard && c.Cause == nil && c.Message == nil:
		return errors.New("--discard needs --cause or --message; indexrelay status lists the causes")
	}
	return nil
}

func getFilterValue(filter *string) string {
	if filter == nil {
		return ""
	}
	return *filter
}

func (c *retryCommand) Run(ctx context.Context) error {
	if err := c.validateFlags(); err != nil {
		return apperror.WrapConfigError(err)
	}
	decoder, err := document.NewDecoder(c.Format)
	if err != nil {
		return apperror.WrapConfigError(err)
	}
	return c.Output.withDatabase(ctx, func(db *postgres.DB) error {
		if c.Rejected {
			return c.retryRejected(ctx, db, decoder)
		}
		return c.retryDeadRows(ctx, db)
	})
}

func (c *retryCommand) retryDeadRows(ctx context.Context, db *postgres.DB) error {
	progress := startProgress("Dead rows")
	result, err := admin.RetryRequest{
		DeadFilter: report.DeadFilter{Sink: getFilterValue(c.Sink), Cause: getFilterValue(c.Cause), ProductID: getFilterValue(c.Product)},
		DryRun:     c.DryRun, Progress: func(done int64) { progress.Set(done, 0) },
	}.Run(ctx, db)
	if progress.Clear(); err != nil {
		return err
	}
	if err := printResult(c.Output, result, newLinePrinter(result.String())); err != nil || c.DryRun || result.Retried == result.Matched {
		return err
	}
	return apperror.NewPreconditionError("some dead rows were not retried")
}

func (c *retryCommand) retryRejected(ctx context.Context, db *postgres.DB, decoder *document.Decoder) error {
	progress := startProgress("Rejected messages")
	result, err := admin.RejectedRetryRequest{
		RejectedFilter: report.RejectedFilter{Cause: getFilterValue(c.Cause), MessageID: getFilterValue(c.Message)},
		Decoder:        decoder, Discard: c.Discard, DryRun: c.DryRun, Progress: func(done int64) { progress.Set(done, 0) },
	}.Run(ctx, db)
	if progress.Clear(); err != nil {
		return err
	}
	if err := printResult(c.Output, result, newLinePrinter(result.String())); err != nil || c.DryRun || result.Invalid == 0 {
		return err
	}
	return apperror.NewPreconditionError("some messages are still invalid; indexrelay status lists the causes")
}
