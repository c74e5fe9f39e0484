package chaos

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

var rabbitRun = runSize{eventCount: 40_000, roundCount: 2, duration: 100 * time.Second, openSearchOutages: []float64{0.6}, databaseReplacements: []float64{0.15, 0.45}}

func TestFaultSuite_RabbitMQ(t *testing.T) {
	if !*long {
		testenv.SkipAndReport(t, "the broker's restarts are too slow here; `make chaos` runs it")
	}
	servers := startPrivateServers(t, devserver.RabbitMQ)
	b := &rabbitBroker{t: t, url: servers.URL(devserver.RabbitMQ), addr: servers.Addr(devserver.RabbitMQ)}
	b.publisher = rabbittest.Publisher{URLs: []string{b.url}, Exchange: "product-events"}
	t.Cleanup(b.publisher.Close)
	runSuite(t, servers, b, rabbitRun)
}

type rabbitBroker struct {
	t         *testing.T
	url, addr string
	publisher rabbittest.Publisher
	sentCount int
}

func (b *rabbitBroker) buildEnv(addProxy func(string) string) Env {
	return Env{"RABBITMQ_URL": strings.Replace(b.url, b.addr, addProxy(b.addr), 1)}
}

// publish sets no timestamps, so events without version or updated_at are ordered by the queue alone.
func (b *rabbitBroker) publish(ctx context.Context, bodies [][]byte) ([]string, error) {
	if b.sentCount == 0 {
		testenv.WaitUntil(b.t, "an ingester to bind the queue", b.hasConsumer)
	}
	ids, messages := make([]string, len(bodies)), make([]rabbittest.Message, len(bodies))
	for i, body := range bodies {
		b.sentCount++
		ids[i] = strconv.Itoa(b.sentCount)
		messages[i] = rabbittest.Message{RoutingKey: rabbittest.UpsertRoutingKey, Publishing: amqp.Publishing{MessageId: ids[i], Body: body}}
	}
	return ids, b.publisher.Publish(ctx, messages...)
}

func (b *rabbitBroker) hasConsumer() bool {
	return rabbittest.InspectQueue(b.url, "indexrelay").Consumers > 0
}

func (*rabbitBroker) listFaults(r *suiteRun, _ *rand.Rand) []fault {
	crash, restart := r.newServerFaults(devserver.RabbitMQ)
	return []fault{crash, restart}
}
