package main

import (
	"reflect"

	"indexrelay/ingest"
	"indexrelay/workers"
	"indexrelay/workers/opensearch"
	"indexrelay/workers/qdrant"
)

// sinkTable has one line for each kind of sink. Every field implements workers.SinkConfig, and its
// group names the kind in help texts.
type sinkTable struct {
	OpenSearch opensearch.Config `embed:"" group:"OpenSearch"`
	Qdrant     qdrant.Config     `embed:"" group:"Qdrant"`
}

// sourceTable has one line for each broker. Every field implements sourceConfig.
type sourceTable struct {
	PubSub   pubSubSettings   `embed:"" group:"Pub/Sub"`
	RabbitMQ rabbitMQSettings `embed:"" group:"RabbitMQ"`
}

// sourceConfig is the settings of one broker.
type sourceConfig interface {
	// isConfigured reports whether any of the broker's settings is set, so that an incomplete configuration is an error.
	isConfigured() bool
	openSource(p process, ingester *ingest.Ingester) (ingest.Source, error)
}

func (t sinkTable) listConfigs() []workers.SinkConfig { return listFields[workers.SinkConfig](t) }
func (t sourceTable) listConfigs() []sourceConfig     { return listFields[sourceConfig](t) }

// listFields returns the fields of a table. The tables are structs because kong reads flags from tags.
func listFields[Field, Table any](table Table) (fields []Field) {
	for _, value := range reflect.ValueOf(table).Fields() {
		fields = append(fields, value.Interface().(Field))
	}
	return fields
}
