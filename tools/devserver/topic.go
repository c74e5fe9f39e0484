package devserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const emulatorProject = "local"

// Topic is a topic on the emulator, with one subscription of the same name.
type Topic struct {
	ProjectID      string
	SubscriptionID string

	client       *pubsub.Client
	publisher    *pubsub.Publisher
	subscription string
}

// NewTopic creates a topic and its subscription on the emulator at addr.
func NewTopic(ctx context.Context, addr, name string, opts ...func(*pubsubpb.Subscription)) (*Topic, error) {
	// With an explicit connection, the client neither searches for credentials nor contacts Google.
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	client, err := pubsub.NewClient(ctx, emulatorProject, option.WithGRPCConn(conn))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}

	subscription := &pubsubpb.Subscription{
		Name:               fmt.Sprintf("projects/%s/subscriptions/%s", emulatorProject, name),
		Topic:              fmt.Sprintf("projects/%s/topics/%s", emulatorProject, name),
		AckDeadlineSeconds: 10,
	}
	for _, opt := range opts {
		opt(subscription)
	}
	if _, err = client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: subscription.Topic}); err == nil {
		_, err = client.SubscriptionAdminClient.CreateSubscription(ctx, subscription)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create topic %s: %w", name, err), client.Close())
	}

	publisher := client.Publisher(subscription.Topic)
	publisher.EnableMessageOrdering = true // otherwise a message with an ordering key is rejected
	return &Topic{
		ProjectID: emulatorProject, SubscriptionID: name,
		client: client, publisher: publisher, subscription: subscription.Name,
	}, nil
}

// Publish sends the messages and returns their ids once the emulator has accepted all of them.
func (t *Topic) Publish(ctx context.Context, messages ...*pubsub.Message) ([]string, error) {
	results := make([]*pubsub.PublishResult, len(messages))
	for i, message := range messages {
		results[i] = t.publisher.Publish(ctx, message)
	}
	ids := make([]string, len(results))
	for i, result := range results {
		var err error
		if ids[i], err = result.Get(ctx); err != nil {
			return nil, fmt.Errorf("publish: %w", err)
		}
	}
	return ids, nil
}

// Delete removes the topic and the subscription, and closes the connection.
func (t *Topic) Delete(ctx context.Context) error {
	t.publisher.Stop()
	return errors.Join(
		t.client.SubscriptionAdminClient.DeleteSubscription(ctx, &pubsubpb.DeleteSubscriptionRequest{Subscription: t.subscription}),
		t.client.TopicAdminClient.DeleteTopic(ctx, &pubsubpb.DeleteTopicRequest{Topic: t.publisher.String()}),
		t.client.Close(),
	)
}

// Seek redelivers the messages published after since. The subscription must retain acked messages.
func (t *Topic) Seek(ctx context.Context, since time.Time) error {
	_, err := t.client.SubscriptionAdminClient.Seek(ctx, &pubsubpb.SeekRequest{
		Subscription: t.subscription, Target: &pubsubpb.SeekRequest_Time{Time: timestamppb.New(since)},
	})
	return err
}

// RetainAcked is the NewTopic option that Seek requires.
func RetainAcked(subscription *pubsubpb.Subscription) { subscription.RetainAckedMessages = true }
