package testenv

import (
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"indexrelay/tools/devserver"
)

// PubSubHost returns the host and port of the shared emulator.
func PubSubHost(t testing.TB) string {
	t.Helper()
	return readSetting(t, "PUBSUB_EMULATOR_HOST")
}

// StartPubSubProxy starts a proxy to the shared emulator, for subscribers that may be killed.
func StartPubSubProxy(t testing.TB) *devserver.PubSubProxy {
	t.Helper()
	proxy, err := devserver.NewPubSubProxy(PubSubHost(t))
	requireNoError(t, "start a proxy to the emulator", err)
	t.Cleanup(proxy.Close)
	return proxy
}

// Topic is a test's own topic on the emulator, with one subscription.
type Topic struct {
	ProjectID      string
	SubscriptionID string

	topic *devserver.Topic
}

// NewTopic creates a topic and a subscription, which options may modify before it is created.
func NewTopic(t testing.TB, options ...func(*pubsubpb.Subscription)) *Topic {
	t.Helper()
	ctx, cancel := newTimeoutContext()
	defer cancel()
	topic, err := devserver.NewTopic(ctx, PubSubHost(t), newUniqueName(), options...)
	requireNoError(t, "create a topic (run make up)", err)
	t.Cleanup(func() {
		ctx, cancel := newTimeoutContext()
		defer cancel()
		requireNoError(t, "delete the topic", topic.Delete(ctx))
	})
	return &Topic{ProjectID: topic.ProjectID, SubscriptionID: topic.SubscriptionID, topic: topic}
}

// Publish sends one message per body and returns their ids.
func (p *Topic) Publish(t testing.TB, bodies ...[]byte) []string {
	t.Helper()
	messages := make([]*pubsub.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = &pubsub.Message{Data: body}
	}
	return p.PublishMessages(t, messages...)
}

// PublishMessages is Publish for messages with attributes or ordering keys.
func (p *Topic) PublishMessages(t testing.TB, messages ...*pubsub.Message) []string {
	t.Helper()
	ctx, cancel := newTimeoutContext()
	defer cancel()
	ids, err := p.topic.Publish(ctx, messages...)
	requireNoError(t, "publish", err)
	return ids
}

// Seek redelivers the messages published at or after since; see devserver.RetainAcked.
func (p *Topic) Seek(t testing.TB, since time.Time) {
	t.Helper()
	ctx, cancel := newTimeoutContext()
	defer cancel()
	requireNoError(t, "seek", p.topic.Seek(ctx, since))
}
