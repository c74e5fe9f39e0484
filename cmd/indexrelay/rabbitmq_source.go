package main

import (
	"errors"
	"fmt"

	"indexrelay/ingest"
	"indexrelay/ingest/rabbitmq"
)

type rabbitMQSettings struct {
	Broker       rabbitmq.Config   `embed:""`
	MigrateFrom  string            `name:"rabbitmq-migrate-from" env:"RABBITMQ_MIGRATE_FROM" help:"Classic queue to migrate at start, if it still exists."`
	MigrateToken string            `name:"rabbitmq-migrate-token" env:"RABBITMQ_MIGRATE_TOKEN" help:"Bearer token of POST /rabbitmq/migrate on HTTP_ADDR. If unset, the route is disabled."`
	Migration    migrationSettings `embed:""`
}

func (s rabbitMQSettings) isConfigured() bool {
	return s.Broker.URL != "" || s.MigrateFrom != "" || s.MigrateToken != ""
}

func (s rabbitMQSettings) openSource(p process, ingester *ingest.Ingester) (ingest.Source, error) {
	broker, err := rabbitmq.New(s.Broker)
	if err != nil {
		return nil, err
	}
	drainer := &rabbitmq.Drainer{Broker: broker, DB: p.db, Ingester: ingester, Log: p.log}
	migration := rabbitmq.Migration{From: s.MigrateFrom, Wait: s.Migration.Wait}
	if err := migration.Validate(broker); err != nil && s.MigrateFrom != "" {
		return nil, fmt.Errorf("RABBITMQ_MIGRATE_FROM: %w", err)
	}
	if s.MigrateToken != "" {
		if p.routes == nil {
			return nil, errors.New("RABBITMQ_MIGRATE_TOKEN needs HTTP_ADDR")
		}
		handler, err := drainer.NewMigrateHandler(s.MigrateToken, s.Migration.Wait)
		if err != nil {
			return nil, err
		}
		p.routes.Handle(rabbitmq.MigrateRoute, handler)
	}
	source := broker.NewSource(p.db, p.log)
	if s.MigrateFrom != "" {
		return source.WithMigration(drainer, migration), nil
	}
	return source, nil
}
