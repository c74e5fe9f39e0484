package main

import (
	"indexrelay/ingest"
	"indexrelay/ingest/pubsub"
)

type pubSubSettings struct {
	Config pubsub.Config `embed:""`
}

func (s pubSubSettings) isConfigured() bool {
	return s.Config.ProjectID != "" || s.Config.SubscriptionID != ""
}

func (s pubSubSettings) openSource(p process, _ *ingest.Ingester) (ingest.Source, error) {
	return pubsub.New(s.Config, p.log)
}
