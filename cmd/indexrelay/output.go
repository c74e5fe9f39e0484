package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"indexrelay/internal/postgres"
	"indexrelay/internal/target"
	"indexrelay/internal/terminal"
)

// outputSettings holds the settings of a command that works on the database and prints a result.
type outputSettings struct {
	Database databaseSettings `embed:""`
	JSON     bool             `name:"json" help:"Print JSON for scripts."`
}

// withDatabase connects to the database and calls use. An error after ctx is cancelled is reported as an interruption.
func (r outputSettings) withDatabase(ctx context.Context, use func(*postgres.DB) error) error {
	db, err := r.Database.connect(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	if err = use(db); err != nil && ctx.Err() != nil {
		return errors.New("interrupted; completed work is kept, and it is safe to run the command again")
	}
	return err
}

// printResult writes result to standard output: as JSON with --json, and otherwise through printText.
func printResult[Result any](r outputSettings, result Result, printText func(io.Writer) error) error {
	if r.JSON {
		return terminal.WriteJSON(os.Stdout, result)
	}
	return printText(os.Stdout)
}

// newLinePrinter returns a function that prints each text on its own line, with control characters escaped.
func newLinePrinter(texts ...string) func(io.Writer) error {
	return func(out io.Writer) error {
		for _, text := range texts {
			if _, err := fmt.Fprintln(out, terminal.EscapeControlCharacters(text)); err != nil {
				return err
			}
		}
		return nil
	}
}

// startProgress reports one step of a command on standard error.
func startProgress(label string) target.Progress { return terminal.StartProgress(os.Stderr, label) }
