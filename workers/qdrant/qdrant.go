// Package qdrant is the sink that writes products to a Qdrant collection.
package qdrant

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"

	"indexrelay/document"
	"indexrelay/internal/backoff"
	"indexrelay/internal/endpoint"
	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
	"indexrelay/workers"
)

const (
	// Kind is the sink's kind, and its name by default.
	Kind = "qdrant"
	// FenceKey is the payload key that holds a point's fence.
	FenceKey = "relay_fence"

	restPort, grpcPort = 6333, 6334
)

// Config holds the sink's settings.
type Config struct {
	URL               string   `name:"qdrant-url" env:"QDRANT_URL" help:"Address of Qdrant's gRPC port, such as https://host:6334. Port 6333 means 6334."`
	Host              string   `name:"qdrant-host" env:"QDRANT_HOST" help:"Host to connect to over https, instead of the URL."`
	Port              int      `name:"qdrant-port" env:"QDRANT_PORT" default:"6334" help:"Port to use with the host."`
	APIKey            string   `name:"qdrant-api-key" env:"QDRANT_API_KEY" help:"API key."`
	CAFile            string   `name:"qdrant-ca-file" env:"QDRANT_CA_FILE" help:"PEM file of the certificate authorities to trust, instead of the system's."`
	Collection        string   `name:"qdrant-collection-name" env:"QDRANT_COLLECTION_NAME" spec:"qdrant target" default:"products" help:"Collection or alias to write to."`
	Fields            []string `name:"qdrant-payload-fields" env:"QDRANT_PAYLOAD_FIELDS" spec:"qdrant fields" default:"product_name" help:"Event fields to write to each point's payload: names, or paths such as attributes.color."`
	VectorName        string   `name:"qdrant-vector-name" env:"QDRANT_VECTOR_NAME" spec:"qdrant vector_name" help:"Named vector to write, instead of the unnamed one."`
	VectorField       string   `name:"qdrant-vector-field" env:"QDRANT_VECTOR_FIELD" spec:"qdrant vector_field" default:"embedding" help:"Event field that holds the vector."`
	VectorSize        int      `name:"qdrant-vector-size" env:"QDRANT_VECTOR_SIZE" help:"Dimensions of a collection that indexrelay creates; by default the most common size among the events."`
	Distance          string   `name:"qdrant-distance" env:"QDRANT_DISTANCE" help:"Distance of a collection that indexrelay creates: cosine, dot, euclid or manhattan. By default cosine; a rebuild keeps the one in use."`
	ReplicationFactor uint32   `name:"qdrant-replication-factor" env:"QDRANT_REPLICATION_FACTOR" help:"Replicas of each shard in a collection that indexrelay creates. By default the server decides; a rebuild keeps the number in use."`
	AcceptLoss        bool     `name:"qdrant-accept-loss" env:"QDRANT_ACCEPT_LOSS" help:"Adopt a collection even if writes will erase its other payload keys or vectors, or create duplicates."`
}

// Kind implements workers.SinkConfig.
func (Config) Kind() string { return Kind }

// IsConfigured implements workers.SinkConfig.
func (c Config) IsConfigured() bool { return cmp.Or(c.URL, c.Host, c.APIKey, c.CAFile) != "" }

// OpenSink implements workers.SinkConfig.
func (c Config) OpenSink(name string, db *postgres.DB) (workers.Sink, error) {
	return New(name, c, storedVectors{db})
}

// storedVectors is the VectorSizer of a database.
type storedVectors struct{ db *postgres.DB }

func (v storedVectors) CountVectorSizes(ctx context.Context, field string) ([]report.VectorSizeCount, error) {
	return report.CountVectorSizes(ctx, v.db, field)
}

// VectorSizer counts the stored events' vectors by size, the most common size first.
type VectorSizer interface {
	CountVectorSizes(ctx context.Context, field string) ([]report.VectorSizeCount, error)
}

// Sink implements workers.Sink.
type Sink struct {
	config   Config
	spec     registry.SinkSpec
	distance qdrant.Distance
	client   *qdrant.GrpcClient
	sizer    VectorSizer
	// collection is the result of the last ReadTargetID.
	collection atomic.Pointer[collection]
}

var (
	collectionNamePattern = regexp.MustCompile(`^[^<>:"/\\|?*\x00-\x1f]{1,230}$`)
	distances             = map[string]qdrant.Distance{
		"cosine": qdrant.Distance_Cosine, "dot": qdrant.Distance_Dot,
		"euclid": qdrant.Distance_Euclid, "manhattan": qdrant.Distance_Manhattan,
	}
)

// New validates the settings and contacts no server.
func New(name string, config Config, sizer VectorSizer) (*Sink, error) {
	address, tlsConfig, err := endpoint.Settings{
		Prefix: "QDRANT", URL: config.URL, Host: config.Host, Port: config.Port, CAFile: config.CAFile,
	}.Resolve()
	if err != nil {
		return nil, err
	}
	sink := &Sink{config: config, sizer: sizer, distance: distances[strings.ToLower(cmp.Or(config.Distance, "cosine"))]}
	sink.spec = registry.SinkSpec{Name: name, Kind: Kind, Target: config.Collection, Options: newOptions(config)}
	if sink.spec.Fields, err = document.ParseFieldList("QDRANT_PAYLOAD_FIELDS", config.Fields); err != nil {
		return nil, err
	}
	switch {
	case !collectionNamePattern.MatchString(config.Collection):
		return nil, fmt.Errorf("QDRANT_COLLECTION_NAME=%q is not a valid collection name", config.Collection)
	case sink.distance == qdrant.Distance_UnknownDistance:
		return nil, fmt.Errorf("QDRANT_DISTANCE=%q is invalid: expected cosine, dot, euclid or manhattan", config.Distance)
	case config.VectorSize < 0 || config.VectorSize > document.MaxDimensions:
		return nil, fmt.Errorf("QDRANT_VECTOR_SIZE=%d is out of range: expected 1 to %d", config.VectorSize, document.MaxDimensions)
	case slices.Contains(sink.spec.Fields, FenceKey) || document.SelectsInside(sink.spec.Fields, FenceKey) || slices.Contains(sink.spec.Fields, "embedding"):
		return nil, fmt.Errorf("QDRANT_PAYLOAD_FIELDS cannot include embedding or %s", FenceKey)
	}

	port, _ := strconv.Atoi(address.Port())
	if port == restPort {
		port = grpcPort
	}
	host := address.Hostname()
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	reconnect := grpcbackoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = backoff.InitialDelay, backoff.MaxServerDelay/2
	sink.client, err = qdrant.NewGrpcClient(&qdrant.Config{
		Host: host, Port: cmp.Or(port, grpcPort), APIKey: config.APIKey,
		UseTLS: address.Scheme == "https", TLSConfig: tlsConfig,
		SkipCompatibilityCheck: true, // it blocks while the server is down; ReadTargetID checks the version
		KeepAliveTimeout:       10,
		GrpcOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 10 * time.Second}),
			grpc.WithWriteBufferSize(512 << 10),
		},
	})
	return sink, err
}

// Spec implements workers.Sink.
func (s *Sink) Spec() registry.SinkSpec { return s.spec }

// OpenTarget implements workers.Inspector. The copy shares the connection.
func (s *Sink) OpenTarget(spec registry.SinkSpec) workers.Inspector {
	spec.Target = spec.Destination()
	return &Sink{config: s.config, spec: spec, distance: s.distance, client: s.client, sizer: s.sizer}
}

// NeedsEmbedding implements workers.Sink.
func (s *Sink) NeedsEmbedding() bool { return getVectorField(s.spec) == "" }

// Capabilities implements workers.Sink.
func (s *Sink) Capabilities() workers.Capabilities {
	return workers.Capabilities{Inspector: s, Rebuilder: s, Exporter: s, Metadata: s, Replacer: s, IdentityAssigner: s}
}

// Close implements workers.Sink.
func (s *Sink) Close() error { return s.client.Close() }
