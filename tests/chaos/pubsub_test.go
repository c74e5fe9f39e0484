package chaos

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

func TestFaultSuite_PubSub(t *testing.T) {
	servers := startPrivateServers(t, devserver.PubSub)
	addr := servers.Addr(devserver.PubSub)
	topic, err := devserver.NewTopic(t.Context(), addr, "chaos", devserver.RetainAcked)
	Must(t, err)
	t.Cleanup(func() { Must(t, topic.Delete(context.Background())) })
	proxy, err := devserver.NewPubSubProxy(addr)
	Must(t, err)
	t.Cleanup(proxy.Close)
	runSuite(t, servers, pubSubBroker{proxy.Addr(), topic}, selectRunSize())
}

type pubSubBroker struct {
	addr  string
	topic *devserver.Topic
}

func (b pubSubBroker) buildEnv(addProxy func(string) string) Env {
	return Env{"PUBSUB_EMULATOR_HOST": addProxy(b.addr), "GCP_PROJECT_ID": b.topic.ProjectID, "PUBSUB_SUBSCRIPTION_ID": b.topic.SubscriptionID}
}

func (b pubSubBroker) publish(ctx context.Context, bodies [][]byte) ([]string, error) {
	messages := make([]*pubsub.Message, len(bodies))
	for i, body := range bodies {
		// Without a key, the client may send the parts of a large batch in any order.
		messages[i] = &pubsub.Message{Data: body, OrderingKey: "stream"}
	}
	return b.topic.Publish(ctx, messages...)
}

func (b pubSubBroker) replay(ctx context.Context, since time.Time) error {
	return b.topic.Seek(ctx, since)
}

// listFaults returns none, because the emulator loses its messages when it stops.
func (pubSubBroker) listFaults(*suiteRun, *rand.Rand) []fault { return nil }
