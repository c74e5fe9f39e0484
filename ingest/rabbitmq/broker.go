package rabbitmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"indexrelay/internal/endpoint"
)

// Broker is a validated Config. It holds no connection, and is safe for concurrent use.
type Broker struct {
	config Config
	nodes  []node
	vhost  string
	// isExchangeExplicit is false if RABBITMQ_EXCHANGE is unset and config.Exchange is the default.
	isExchangeExplicit bool
	// nextNodeIndex, modulo len(nodes), is the node that connect tries first.
	nextNodeIndex atomic.Uint32
}

type node struct {
	url       string
	tlsConfig *tls.Config // if nil, the URL's query parameters configure TLS
}

// urlSeparator includes the next URL's scheme, because a password may contain a comma.
var urlSeparator = regexp.MustCompile(`,\s*(amqps?://)`)

// New validates config. It does not connect.
func New(config Config) (*Broker, error) {
	b, err := NewFromQueues(config.QueueConfig)
	if err != nil {
		return nil, err
	}
	config.QueueConfig, config.RoutingKeys = b.config.QueueConfig, trimItems(config.RoutingKeys)
	b.isExchangeExplicit, config.Exchange = config.Exchange != "", cmp.Or(config.Exchange, defaultExchange)
	b.config = config
	return b, config.validate()
}

// NewFromQueues is New for a caller that only reads the dead-letter queue's depth.
func NewFromQueues(config QueueConfig) (*Broker, error) {
	config.DeadLetterQueue = cmp.Or(config.DeadLetterQueue, config.Queue+".dlq")
	if err := config.validate(); err != nil {
		return nil, err
	}
	b := &Broker{config: Config{QueueConfig: config}}
	for _, url := range trimItems(strings.Split(urlSeparator.ReplaceAllString(config.URL, "\n$1"), "\n")) {
		uri, err := amqp.ParseURI(url)
		if err != nil { // err is omitted because it may contain the password
			return nil, errors.New("RABBITMQ_URL must be a URL such as amqps://user:password@host:5671/vhost, with special characters percent-encoded")
		}
		if len(b.nodes) > 0 && uri.Vhost != b.vhost {
			return nil, errors.New("the URLs in RABBITMQ_URL must name one virtual host")
		}
		tlsConfig, err := buildTLSConfig(config.CAFile, uri)
		if err != nil {
			return nil, err
		}
		b.nodes, b.vhost = append(b.nodes, node{url, tlsConfig}), uri.Vhost
	}
	return b, nil
}

func buildTLSConfig(caFile string, uri amqp.URI) (*tls.Config, error) {
	if caFile == "" {
		return nil, nil
	}
	if uri.Scheme != "amqps" {
		return nil, errors.New("RABBITMQ_CA_FILE is set, but RABBITMQ_URL is not amqps, so the connection would be unencrypted")
	}
	config, err := endpoint.TLS("RABBITMQ_CA_FILE", caFile)
	if err != nil {
		return nil, err
	}
	config.ServerName = cmp.Or(uri.ServerName, uri.Host)
	if uri.CertFile != "" {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(uri.CertFile, uri.KeyFile)
			return &certificate, err
		}
	}
	return config, nil
}

// ReadDeadLetterDepth returns the dead-letter queue's name and its number of ready messages.
func (b *Broker) ReadDeadLetterDepth(ctx context.Context) (queue string, depth int, err error) {
	queue = b.config.DeadLetterQueue
	conn, err := b.connect(ctx, 0)
	if err != nil {
		return queue, 0, err
	}
	defer conn.close()
	state, err := conn.inspectQueue(queue)
	return queue, state.Messages, err
}

// formatQueueKey returns the primary key of queue in relay.broker_queues. The format is stored data.
func (b *Broker) formatQueueKey(queue string) string { return fmt.Sprintf("%q in %q", queue, b.vhost) }

func (b *Broker) formatLiveQueueKey() string { return b.formatQueueKey(b.config.Queue) }
