package main

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"slices"
)

// contender is an implementation that delivers events to both sinks.
type contender struct {
	name string
	// start returns when only the source connection is still pending.
	start func(context.Context, *trial) error
	// hasOutbox is set if it acks before it writes to the sinks.
	hasOutbox bool
	// isUnordered is set if it may leave an older version in a sink, which is counted but is not an error.
	isUnordered bool
}

const (
	relayName       = "indexrelay"
	ceilingName     = "ceiling"
	bentoName       = "Bento"
	bentoSpliceName = "Bento, splicing"
)

var relay = contender{name: relayName, hasOutbox: true, start: func(ctx context.Context, t *trial) error {
	if err := t.startWorkers(ctx); err != nil {
		return err
	}
	return t.startProcess("ingest", t.binary, nil, "ingest")
}}

var ceiling = contender{name: ceilingName, start: func(_ context.Context, t *trial) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return t.startProcess(ceilingName, self, map[string]string{"GOGC": "400"}, "ceiling")
}}

var sinkKinds = []string{"opensearch", "qdrant"}

func (t *trial) startWorkers(ctx context.Context) error {
	// The binary applies its own migrations, because an older release may not accept the current schema.
	if _, _, err := t.runCommand(ctx, nil, "migrate"); err != nil {
		return err
	}
	for _, kind := range sinkKinds {
		if err := t.startProcess("worker "+kind, t.binary, nil, "worker", kind); err != nil {
			return err
		}
	}
	return t.waitForSQLCondition(ctx, "count(*) = 2 FROM relay.sinks WHERE identity <> '' AND backfill_after IS NULL")
}

var (
	//go:embed bento/parse.yaml
	bentoParse []byte
	//go:embed bento/splice.yaml
	bentoSplice []byte
	//go:embed bento/pubsub.yaml
	bentoPubSub []byte
	//go:embed bento/rabbitmq.yaml
	bentoRabbitMQ []byte
)

// bentoGOGC is the value above which throughput stopped improving: 800 was no faster.
const bentoGOGC = "400"

func newBentoContender(name string, pipeline []byte) contender {
	return contender{name: name, isUnordered: true, start: func(_ context.Context, t *trial) error {
		input := bentoPubSub
		if t.env["RABBITMQ_URL"] != "" {
			input = bentoRabbitMQ
		}
		config := filepath.Join(t.tempDir, "bento.yaml")
		if err := os.WriteFile(config, slices.Concat(input, pipeline), 0o644); err != nil {
			return err
		}
		return t.startProcess("bento", t.Bento, map[string]string{"GOGC": bentoGOGC}, "--config", config)
	}}
}

func (b *benchmark) listPeers() []contender {
	if b.Bento == "" {
		return nil
	}
	return []contender{newBentoContender(bentoName, bentoParse), newBentoContender(bentoSpliceName, bentoSplice)}
}

func (b *benchmark) listContenders() []contender {
	return slices.Concat([]contender{relay}, b.extraBinaries, []contender{ceiling}, b.listPeers())
}

func (b *benchmark) listContendersWithoutCeiling() []contender {
	return slices.Concat([]contender{relay}, b.extraBinaries, b.listPeers())
}
