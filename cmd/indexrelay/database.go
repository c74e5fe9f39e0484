package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/postgres"
	"indexrelay/migrations"
)

type databaseSettings struct {
	URL string `name:"database-url" env:"DATABASE_URL" help:"Postgres connection string."`

	// cancelCommand cancels the command's context, with the error to exit with.
	cancelCommand context.CancelCauseFunc
}

// AfterApply is a kong hook, which receives the function that runCommandLine has bound.
func (d *databaseSettings) AfterApply(cancelCommand context.CancelCauseFunc) error {
	d.cancelCommand = cancelCommand
	return nil
}

// open does not connect, so that every setting is validated before the command waits for a server.
func (d databaseSettings) open() (*postgres.DB, error) {
	if d.URL == "" {
		return nil, apperror.NewConfigError("DATABASE_URL is required")
	}
	db, err := postgres.Open(d.URL)
	if err != nil {
		return nil, apperror.NewConfigError("DATABASE_URL: %w", err)
	}
	return db, nil
}

// connect is for one-shot commands: it fails if Postgres is unreachable, and applies no migration.
func (d databaseSettings) connect(ctx context.Context) (*postgres.DB, error) {
	db, err := d.open()
	if err != nil {
		return nil, err
	}
	if err := migrations.Check(ctx, db.Pool()); err != nil {
		db.Close()
		return nil, err
	}
	go d.watchSchema(ctx, db)
	return db, nil
}

const schemaCheckInterval = time.Second

// watchSchema cancels the command once a later release has migrated the schema, because this release's SQL may
// violate that release's invariants.
func (d databaseSettings) watchSchema(ctx context.Context, db *postgres.DB) {
	for backoff.Sleep(ctx, schemaCheckInterval) {
		checkCtx, cancel := context.WithTimeout(ctx, 10*schemaCheckInterval)
		versionErr, ok := errors.AsType[*migrations.VersionError](migrations.Check(checkCtx, db.Pool()))
		if cancel(); ok && versionErr.Found > versionErr.Known {
			d.cancelCommand(versionErr)
		}
	}
}

// waitForSchema waits for Postgres and applies the migrations. A role that may not migrate waits for another
// process to do so. A failed login, a missing database and a newer schema are not retried.
func (d databaseSettings) waitForSchema(ctx context.Context, db *postgres.DB, log *slog.Logger) (permanentErr error) {
	_ = backoff.Retry(ctx, log, "prepare the database", func() error {
		err := migrations.Apply(ctx, db.Pool())
		var versionErr *migrations.VersionError
		var pgErr *pgconn.PgError
		switch {
		case errors.As(err, &versionErr) && versionErr.Found > versionErr.Known:
			permanentErr = err
		case errors.As(err, &pgErr) && (pgErr.Code[:2] == "28" || pgErr.Code == "3D000"):
			permanentErr = apperror.NewConfigError("DATABASE_URL: %w", err)
		default:
			return err
		}
		return nil
	})
	if permanentErr == nil {
		go d.watchSchema(ctx, db)
	}
	return permanentErr
}
