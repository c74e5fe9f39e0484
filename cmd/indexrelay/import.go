package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"indexrelay/document"
	"indexrelay/ingest/file"
	"indexrelay/internal/apperror"
	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
	"indexrelay/internal/terminal"
)

type importCommand struct {
	Output outputSettings  `embed:""`
	File   string          `arg:"" optional:"" help:"JSON Lines or a JSON array of events; - is standard input."`
	AsOf   string          `placeholder:"TIME" help:"When the export began, as an RFC 3339 time or \"now\". Without it, records count as older than every live event."`
	Format document.Format `embed:"" group:"Events"`

	FromSinks fromSinksSettings `embed:""`
}

func (*importCommand) Help() string {
	return `Bad records are reported by line and kept in relay.rejected; the rest load, and the exit code is 3. It is safe to run again.

Examples:

	indexrelay import products.jsonl
	indexrelay import products.json --as-of 2026-05-01T02:00:00Z
	gunzip -c products.jsonl.gz | indexrelay import -
	indexrelay import --from-sinks`
}

func (c *importCommand) Run(ctx context.Context, log *slog.Logger) error {
	if c.FromSinks.IsSelected {
		return c.loadFromSinks(ctx, log)
	} else if c.File == "" {
		return apperror.NewConfigError("name a file, or - for standard input, or give --from-sinks")
	}
	decoder, err := document.NewDecoder(c.Format)
	if err != nil {
		return apperror.WrapConfigError(err)
	}
	in, name := os.Stdin, "stdin"
	if c.File != "-" {
		if in, err = os.Open(c.File); err != nil {
			return apperror.WrapConfigError(err)
		}
		defer in.Close()
		name = filepath.Base(c.File)
	}
	return c.Output.withDatabase(ctx, func(db *postgres.DB) error {
		asOf, err := c.parseAsOf(ctx, db)
		if err != nil {
			return err
		}
		result, err := runImport(ctx, file.Import{DB: db, Decoder: decoder, Log: log, Name: name, AsOf: asOf}, in)
		if err != nil && result.Records == 0 {
			return err
		}
		if err := errors.Join(err, printResult(c.Output, result, newLinePrinter(result.FormatLines()...))); err != nil || result.Rejected == 0 {
			return err
		}
		return apperror.NewPreconditionError("%s did not load", humanize.FormatQuantity(result.Rejected, "bad record"))
	})
}

// runImport shows the progress and the bad records on standard error.
func runImport(ctx context.Context, job file.Import, in *os.File) (file.Result, error) {
	progress := startProgress("Importing")
	defer progress.Clear()
	var fileSize int64
	if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
		fileSize = info.Size()
	}
	job.OnBadRecord = func(record file.BadRecord) {
		progress.Clear()
		fmt.Fprintln(os.Stderr, terminal.EscapeControlCharacters(record.String()))
	}
	job.OnCommit = func(summary file.Summary) {
		done := summary.Records
		if fileSize > 0 {
			done, _ = in.Seek(0, io.SeekCurrent) // an error only affects the progress bar
		}
		progress.Set(done, fileSize)
	}
	return job.Run(ctx, in)
}

func (c *importCommand) parseAsOf(ctx context.Context, db *postgres.DB) (time.Time, error) {
	if c.AsOf == "" {
		return time.Time{}, nil
	}
	now, err := db.ReadClock(ctx)
	if err != nil || c.AsOf == "now" {
		return now, err
	}
	asOf, err := time.Parse(time.RFC3339, c.AsOf)
	if err != nil {
		return asOf, apperror.NewConfigError(`--as-of must be "now" or an RFC 3339 time with its zone, such as 2026-05-01T02:00:00Z`)
	}
	if asOf.After(now.Add(5 * time.Second)) {
		return asOf, apperror.NewConfigError("--as-of is in the future, where the export would shadow live events; it is now %s", now.UTC().Format(time.RFC3339))
	}
	return asOf, nil
}
