// Package rabbitmq is the ingest source for a RabbitMQ quorum queue, called the live queue. It also
// drains the dead-letter queue, and migrates from an old queue that the live queue replaces.
package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// maxNameBytes is AMQP's limit on a queue name, exchange name or routing key.
const maxNameBytes = 255

const defaultExchange = "product-events"

// QueueConfig holds the broker's address and the queue names.
type QueueConfig struct {
	URL             string `name:"rabbitmq-url" env:"RABBITMQ_URL" help:"amqp:// or amqps:// URL of RabbitMQ, or the comma-separated URLs of a cluster's nodes."`
	CAFile          string `name:"rabbitmq-ca-file" env:"RABBITMQ_CA_FILE" help:"PEM file of the certificate authorities to trust for amqps, instead of the system's."`
	Queue           string `name:"rabbitmq-queue" env:"RABBITMQ_QUEUE" default:"indexrelay" help:"Quorum queue to consume."`
	DeadLetterQueue string `name:"rabbitmq-dead-letter-queue" env:"RABBITMQ_DEAD_LETTER_QUEUE" help:"Queue that receives dead-lettered messages; by default RABBITMQ_QUEUE with the suffix .dlq."`
}

// Config adds the settings for declaring and consuming the queues.
type Config struct {
	QueueConfig `embed:""`
	Exchange    string   `name:"rabbitmq-exchange" env:"RABBITMQ_EXCHANGE" help:"Topic exchange that producers publish to; by default product-events. A migration requires it to be set."`
	RoutingKeys []string `name:"rabbitmq-routing-keys" env:"RABBITMQ_ROUTING_KEYS" default:"#" help:"Routing keys or patterns that bind the queue to the exchange."`
	Declare     bool     `name:"rabbitmq-declare" env:"RABBITMQ_DECLARE" default:"true" negatable:"" help:"Declare the exchanges, queues and bindings. Disable it if they are managed externally."`
	Prefetch    int      `name:"rabbitmq-prefetch" env:"RABBITMQ_PREFETCH" default:"4000" help:"Maximum number of unacked messages."`
}

func (c QueueConfig) validate() error {
	switch {
	case strings.TrimSpace(c.URL) == "":
		return errors.New("RABBITMQ_URL is required")
	case c.DeadLetterQueue == c.Queue:
		return errors.New("RABBITMQ_DEAD_LETTER_QUEUE must differ from RABBITMQ_QUEUE")
	}
	return cmp.Or(
		validateName("RABBITMQ_QUEUE", c.Queue, maxNameBytes-len(".dlq")),
		validateName("RABBITMQ_DEAD_LETTER_QUEUE", c.DeadLetterQueue, maxNameBytes))
}

func (c Config) validate() error {
	switch {
	case c.Prefetch < 1 || c.Prefetch > math.MaxUint16:
		return fmt.Errorf("RABBITMQ_PREFETCH=%d is out of range: expected 1 to %d", c.Prefetch, math.MaxUint16)
	case len(c.RoutingKeys) == 0:
		return errors.New("RABBITMQ_ROUTING_KEYS must list at least one key; # matches every key")
	}
	err := validateName("RABBITMQ_EXCHANGE", c.Exchange, maxNameBytes)
	for _, key := range c.RoutingKeys {
		err = cmp.Or(err, validateName("each of RABBITMQ_ROUTING_KEYS", key, maxNameBytes))
	}
	return err
}

// validateName rejects line breaks because the broker strips them, so two names could collide.
func validateName(setting, name string, maxBytes int) error {
	if name == "" || len(name) > maxBytes || strings.ContainsAny(name, "\x00\r\n") || !utf8.ValidString(name) {
		return fmt.Errorf("%s must be 1 to %d bytes of UTF-8 with no line break or NUL", setting, maxBytes)
	}
	return nil
}

// trimItems trims the white space around each item, and drops the items that are then empty.
func trimItems(items []string) (trimmed []string) {
	for _, item := range items {
		if item = strings.TrimSpace(item); item != "" {
			trimmed = append(trimmed, item)
		}
	}
	return trimmed
}
