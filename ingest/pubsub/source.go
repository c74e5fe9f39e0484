// Package pubsub is the ingest source for a Google Pub/Sub subscription.
package pubsub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"indexrelay/ingest"
	"indexrelay/internal/backoff"
)

// SourceName is the value of relay.events.source for Pub/Sub messages.
const SourceName = "pubsub"

// Config holds the source's settings. Credentials are Google's defaults or LoadAzureCredentials, and
// PUBSUB_EMULATOR_HOST is read by Google's client.
type Config struct {
	ProjectID           string `name:"gcp-project-id" env:"GCP_PROJECT_ID" help:"Google Cloud project of the subscription."`
	SubscriptionID      string `name:"pubsub-subscription-id" env:"PUBSUB_SUBSCRIPTION_ID" help:"Pub/Sub subscription to consume."`
	MaxOutstanding      int    `name:"pubsub-max-outstanding" env:"PUBSUB_MAX_OUTSTANDING" default:"8000" help:"Maximum number of unacked messages."`
	MaxOutstandingBytes int    `name:"pubsub-max-outstanding-bytes" env:"PUBSUB_MAX_OUTSTANDING_BYTES" default:"134217728" help:"Maximum total size of unacked messages, in bytes."`
}

// Source receives from one subscription.
type Source struct {
	config  Config
	options []option.ClientOption
	log     *slog.Logger
	health  *ingest.Health
}

// New validates config. It does not connect.
func New(config Config, log *slog.Logger) (*Source, error) {
	switch {
	case config.SubscriptionID == "":
		return nil, errors.New("PUBSUB_SUBSCRIPTION_ID is required")
	case config.ProjectID == "":
		return nil, errors.New("GCP_PROJECT_ID is required")
	case config.MaxOutstanding < 1:
		return nil, fmt.Errorf("PUBSUB_MAX_OUTSTANDING=%d is out of range: expected at least 1", config.MaxOutstanding)
	case config.MaxOutstandingBytes < 1:
		return nil, fmt.Errorf("PUBSUB_MAX_OUTSTANDING_BYTES=%d is out of range: expected at least 1", config.MaxOutstandingBytes)
	}
	health := ingest.NewHealth(SourceName)
	source := &Source{config: config, log: log.With("source", SourceName), health: health, options: []option.ClientOption{
		option.WithGRPCDialOption(grpc.WithChainStreamInterceptor(newStreamInterceptor(health))),
		option.WithGRPCDialOption(grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()))),
		option.WithGRPCDialOption(grpc.WithReadBufferSize(256 << 10)),
	}}
	azureCredentials, err := LoadAzureCredentials()
	if err != nil {
		return nil, err
	} else if azureCredentials != nil {
		source.options = append(source.options, option.WithAuthCredentials(azureCredentials))
	}
	return source, nil
}

// Health implements ingest.MonitoredSource.
func (s *Source) Health() *ingest.Health { return s.health }

// Receive implements ingest.Source. It returns once every outstanding message is acked or nacked.
func (s *Source) Receive(ctx context.Context, submit ingest.Submit) error {
	client, err := pubsub.NewClient(ctx, s.config.ProjectID, s.options...)
	if err != nil {
		return fmt.Errorf("connect to Pub/Sub: %w", err)
	}
	defer func() { _ = client.Close() }()

	subscriber := client.Subscriber(s.config.SubscriptionID)
	subscriber.ReceiveSettings.MaxOutstandingMessages = s.config.MaxOutstanding
	subscriber.ReceiveSettings.MaxOutstandingBytes = s.config.MaxOutstandingBytes
	// Leases must outlast any likely Postgres outage, because an expired lease counts as a nack.
	subscriber.ReceiveSettings.MaxExtension = 7 * 24 * time.Hour
	// After such an outage the client would extend leases by 10 minutes, and a crash would delay redelivery that long.
	subscriber.ReceiveSettings.MaxDurationPerAckExtension = time.Minute

	s.log.Info("receiving", "subscription", subscriber.String())
	_ = backoff.Retry(ctx, s.log, "receive", func() error {
		// The callback does not wait for the commit: with ordering keys that would allow one
		// message per key per commit.
		err := subscriber.Receive(ctx, func(ctx context.Context, m *pubsub.Message) {
			growStack()
			if submit(ctx, convertMessage(m)) != nil {
				m.Nack()
			}
		})
		if status.Code(err) == codes.NotFound {
			return fmt.Errorf("check GCP_PROJECT_ID and PUBSUB_SUBSCRIPTION_ID: %w", err)
		}
		return cmp.Or(err, errors.New("the stream ended"))
	})
	return nil
}

// growStack grows the stack of a callback's new goroutine in one step, while it has few frames.
// Otherwise the stack is copied twice during decoding, which costs 10% of the ingester's CPU.
//
//go:noinline
func growStack() {
	var frame [6 << 10]byte
	runtime.KeepAlive(&frame)
}
