// Package opensearch is the sink that writes products to an OpenSearch index.
package opensearch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync/atomic"

	"indexrelay/document"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// Kind is the sink's kind, and its name by default.
const Kind = "opensearch"

// Config holds the sink's settings.
type Config struct {
	URL         string   `name:"opensearch-url" env:"OPENSEARCH_URL" help:"Address of OpenSearch, such as https://host:9200, or a comma-separated list of nodes of one cluster."`
	Host        string   `name:"opensearch-host" env:"OPENSEARCH_HOST" help:"Host to connect to over https, instead of the URL."`
	Port        int      `name:"opensearch-port" env:"OPENSEARCH_PORT" default:"9200" help:"Port to use with the host."`
	User        string   `name:"opensearch-user" env:"OPENSEARCH_USER" help:"User for basic authentication."`
	Password    string   `name:"opensearch-password" env:"OPENSEARCH_PASSWORD" help:"Password for basic authentication."`
	CAFile      string   `name:"opensearch-ca-file" env:"OPENSEARCH_CA_FILE" help:"PEM file of the certificate authorities to trust, instead of the system's."`
	Index       string   `name:"opensearch-index-name" env:"OPENSEARCH_INDEX_NAME" spec:"opensearch target" default:"products" help:"Index or alias to write to."`
	Fields      []string `name:"opensearch-fields" env:"OPENSEARCH_FIELDS" spec:"opensearch fields" default:"product_name,description,tags" help:"Event fields to write to each document: names, or paths such as attributes.color."`
	MappingFile string   `name:"opensearch-mapping-file" env:"OPENSEARCH_MAPPING_FILE" help:"JSON file with settings, mappings and aliases for an index that indexrelay creates. It is merged over the defaults."`
	Refresh     string   `name:"opensearch-refresh" env:"OPENSEARCH_REFRESH" enum:"false,true,wait_for" default:"false" help:"Whether a write waits until it is searchable: false, true or wait_for."`
	AcceptLoss  bool     `name:"opensearch-accept-loss" env:"OPENSEARCH_ACCEPT_LOSS" help:"Adopt an index even if writes will erase its other fields or create duplicates."`
}

// Kind implements workers.SinkConfig.
func (Config) Kind() string { return Kind }

// IsConfigured implements workers.SinkConfig.
func (c Config) IsConfigured() bool { return cmp.Or(c.URL, c.Host, c.User, c.Password, c.CAFile) != "" }

// OpenSink implements workers.SinkConfig.
func (c Config) OpenSink(name string, _ *postgres.DB) (workers.Sink, error) { return New(name, c) }

// Sink implements workers.Sink.
type Sink struct {
	config     Config
	spec       registry.SinkSpec
	client     *nodePool
	definition indexDefinition
	// fingerprint identifies the mapping file.
	fingerprint string
	// isConcrete is true if the target is an index, not an alias.
	isConcrete atomic.Bool
	// index is the write index as it was last read. It belongs to one target, so OpenTarget does not copy it.
	index atomic.Pointer[indexInfo]
}

var indexNamePattern = regexp.MustCompile(`^[^-_+A-Z\\/*?"<>|\s,#:%][^A-Z\\/*?"<>|\s,#:%]{0,229}$`)

// New validates the settings and contacts no server.
func New(name string, config Config) (*Sink, error) {
	client, err := newNodePool(config)
	if err != nil {
		return nil, err
	}
	if !indexNamePattern.MatchString(config.Index) || config.Index == "." || config.Index == ".." {
		return nil, fmt.Errorf("OPENSEARCH_INDEX_NAME=%q is invalid: expected one index or alias name, in lower case", config.Index)
	}
	if (config.User == "") != (config.Password == "") {
		return nil, errors.New("OPENSEARCH_USER and OPENSEARCH_PASSWORD must be set together")
	}

	sink := &Sink{config: config, client: client, definition: loadDefaults(), spec: registry.SinkSpec{Name: name, Kind: Kind, Target: config.Index}}
	if sink.spec.Fields, err = document.ParseFieldList("OPENSEARCH_FIELDS", config.Fields); err != nil {
		return nil, err
	} else if len(sink.spec.Fields) == 0 {
		return nil, errors.New("OPENSEARCH_FIELDS is empty: expected at least one field")
	}
	if config.MappingFile != "" {
		text, err := os.ReadFile(config.MappingFile)
		if err == nil {
			sink.definition, sink.fingerprint, err = parseMappingFile(text)
		}
		if err != nil {
			return nil, fmt.Errorf("OPENSEARCH_MAPPING_FILE: %w", err)
		}
	}
	return sink, nil
}

// Spec implements workers.Sink.
func (s *Sink) Spec() registry.SinkSpec { return s.spec }

// OpenTarget implements workers.Inspector. The copy shares the connections.
func (s *Sink) OpenTarget(spec registry.SinkSpec) workers.Inspector {
	spec.Target = spec.Destination()
	return &Sink{config: s.config, spec: spec, client: s.client, definition: s.definition, fingerprint: s.fingerprint}
}

// NeedsEmbedding implements workers.Sink.
func (s *Sink) NeedsEmbedding() bool { return slices.Contains(s.spec.Fields, "embedding") }

// Capabilities implements workers.Sink.
func (s *Sink) Capabilities() workers.Capabilities {
	return workers.Capabilities{Inspector: s, Rebuilder: s, Exporter: s, Metadata: s}
}

// Close implements workers.Sink.
func (s *Sink) Close() error { return s.client.Close() }
