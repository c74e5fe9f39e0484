package rabbitmq_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// writeLoopbackCertificate writes the self-signed certificate that Go's test servers use, and its key.
func writeLoopbackCertificate(t *testing.T) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	Must(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	Must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

// waitForQueueOnDisk waits until a new quorum queue can survive a crash of the broker. RabbitMQ
// confirms the declaration about a second before it writes the queue's name to names.dets. A node that
// is killed in between logs name_not_registered on restart, and the queue never elects a leader.
func waitForQueueOnDisk(t *testing.T, servers *devserver.Stack, queue string) {
	t.Helper()
	dataDirectory := regexp.MustCompile(`data dir\s*: ([^\s\x1b]+)`).FindStringSubmatch(servers.Log(devserver.RabbitMQ))
	if dataDirectory == nil {
		t.Fatal(`expected "data dir" in the broker's log`)
	}
	path := filepath.Join(dataDirectory[1], "quorum", filepath.Base(dataDirectory[1]), "names.dets")
	// The name is an Erlang atom. Its length prefix distinguishes the queue from its dead-letter queue.
	name := "%2F_" + queue
	encodedName := append([]byte{byte(len(name))}, name...)
	testenv.WaitUntil(t, "queue "+queue+" to be in "+path, func() bool {
		content, err := os.ReadFile(path)
		Must(t, err)
		return bytes.Contains(content, encodedName)
	})
}

func TestSource_PrivateBroker(t *testing.T) {
	t.Parallel()
	certFile, keyFile := writeLoopbackCertificate(t)
	tlsPort, err := devserver.FindFreePort()
	Must(t, err)
	tlsAddr := fmt.Sprint("127.0.0.1:", tlsPort)
	servers, err := rabbittest.StartPrivateBrokers(t, devserver.RabbitMQ.With(map[string]string{
		"consumer_timeout": "1000",
		"listeners.ssl.1":  tlsAddr, "ssl_options.certfile": certFile, "ssl_options.keyfile": keyFile,
	}))
	Must(t, err)
	url := servers.URL(devserver.RabbitMQ)

	t.Run("VerifiesTLSCertificate", func(t *testing.T) {
		f := rabbittest.New(t, url)
		f.Env["RABBITMQ_URL"] = "amqps://guest:guest@" + tlsAddr
		withoutCA := f.Start("ingest")
		waitForLog(t, withoutCA, "unknown authority")
		withoutCA.Kill()
		startConsuming(f, f.WithEnv(Env{"RABBITMQ_CA_FILE": certFile}), "ingest")
		flushQueue(f)
	})

	t.Run("PostgresOutageBeyondConsumerTimeoutDropsNothing", func(t *testing.T) {
		f := rabbittest.New(t, url)
		// With no dead-letter exchange, this queue drops a message that is requeued twice.
		f.DeclareQueue(f.Queue, amqp.Table{"x-queue-type": "quorum", "x-single-active-consumer": true, "x-delivery-limit": 1})
		f.Env["RABBITMQ_DECLARE"] = "false"
		in := startProxiedIngester(f)
		in.postgres.Down()
		f.SendMessages(newUpsertWithID(1, "first"), newUpsertWithID(1, "second"))
		waitForLog(t, in.Process, "commit failed")
		f.WaitForQueue(f.Queue, 2, 0)
		time.Sleep(6 * time.Second) // long enough for two more consumer timeouts
		Equal(t, "messages in the queue", f.InspectQueue(f.Queue).Messages, 2)
		in.postgres.Up()
		f.WaitForStored([]string{"first", "second"})
		expectCurrent(f, 1, "second")
	})

	t.Run("BrokerCrashLosesNothing", func(t *testing.T) {
		f := rabbittest.New(t, url)
		startConsuming(f, f.Env, "run")
		waitForQueueOnDisk(t, servers, f.DeadLetterQueue)
		waitForQueueOnDisk(t, servers, f.Queue)
		events := eventSequence{setProperties: withID}
		events.sendDuring(f, 2000, func() {
			f.WaitForCondition("SELECT count(*) > 100 FROM relay.events")
			Must(t, servers.Kill(t.Context(), devserver.RabbitMQ))
			Must(t, servers.Start(t.Context(), devserver.RabbitMQ))
		})
		events.expectDelivered(f)
	})
}

func TestSource_ClusterLeaderFailureLosesNothing(t *testing.T) {
	if !*long {
		testenv.SkipAndReport(t, "three brokers are too slow to start here; `make chaos` runs it")
	}
	servers, err := rabbittest.StartPrivateBrokers(t)
	Must(t, err)
	nodes, err := servers.StartRabbitMQCluster(t.Context(), 3)
	Must(t, err)
	urls := []string{servers.URL(nodes[0]), servers.URL(nodes[1]), servers.URL(nodes[2])}

	// A queue's first leader is the node that it was declared on. One ingester is connected to that
	// node and must reconnect; the other stays connected while its queue's leader changes.
	reconnecting, connected := rabbittest.New(t, urls...), rabbittest.New(t, urls...)
	startConsuming(reconnecting, reconnecting.WithEnv(Env{"RABBITMQ_URL": strings.Join(urls, ",")}), "run")
	startConsuming(connected, connected.Env, "ingest").Kill()
	connected.WaitForQueue(connected.Queue, 0, 0)
	startConsuming(connected, connected.WithEnv(Env{"RABBITMQ_URL": urls[1]}), "run")

	first, second := eventSequence{setProperties: withID}, eventSequence{setProperties: withID}
	first.sendDuring(reconnecting, 20_000, func() {
		second.sendDuring(connected, 20_000, func() {
			reconnecting.WaitForCondition("SELECT count(*) > 2000 FROM relay.events")
			connected.WaitForCondition("SELECT count(*) > 2000 FROM relay.events")
			Must(t, servers.Kill(t.Context(), nodes[0]))
			if stored := Query[int](t, reconnecting.DB, "SELECT count(*) FROM relay.events"); stored == 20_000 {
				t.Error("the stream had ended before the leader was killed")
			}
		})
	})
	first.expectDelivered(reconnecting)
	second.expectDelivered(connected)
	testenv.WaitUntil(t, "both queues to have a new leader", func() bool {
		return strings.Count(servers.Log(nodes[1])+servers.Log(nodes[2]), "-> leader") >= 2
	})
}
