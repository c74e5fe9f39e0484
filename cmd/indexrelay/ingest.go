package main

import (
	"context"
	"log/slog"
	"sync"

	"indexrelay/ingest"
	"indexrelay/ingest/inbox"
)

type ingestSettings struct {
	Ingester ingest.Config `embed:"" group:"Ingester"`
	Pruner   ingest.Pruner `embed:"" group:"Ingester"`
	Sources  sourceTable   `embed:""`
}

func (s ingestSettings) openSources(p process, ingester *ingest.Ingester) (sources []ingest.Source, err error) {
	for _, config := range s.Sources.listConfigs() {
		if !config.isConfigured() {
			continue
		}
		source, err := config.openSource(p, ingester)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	if len(sources) == 0 {
		p.log.Warn("no broker is configured, so events come only from relay.enqueue")
	}
	return append(sources, inbox.New(p.db, p.log)), nil
}

func (s ingestSettings) prepare(p process) (task, error) {
	s.Ingester.Observe = p.monitor.WatchIngester()
	ingester, err := ingest.New(s.Ingester, p.db, p.log)
	if err != nil {
		return nil, err
	}
	if err := s.Pruner.Validate(); err != nil {
		return nil, err
	}
	sources, err := s.openSources(p, ingester)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		var pruner sync.WaitGroup
		defer pruner.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		pruner.Go(func() { s.Pruner.Run(ctx, p.db, p.log) })
		return ingester.Run(ctx, sources...)
	}, nil
}

type ingestCommand struct {
	Service serviceSettings `embed:""`
	Ingest  ingestSettings  `embed:""`
}

func (c *ingestCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.Service.serve(ctx, log, c.Ingest.prepare)
}
