package demo

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"

	"cloud.google.com/go/pubsub/v2"
	"github.com/jackc/pgx/v5"
)

// catalogue is 24 invented products. Each embedding is all-MiniLM-L6-v2's of
// "name. description": the mean of the token vectors, normalised.
//
//go:embed catalogue.jsonl
var catalogue []byte

const (
	maxMessageSize   = 10_000_000 // Pub/Sub's limit
	publishBatchSize = 500
)

type product struct {
	ID          string    `json:"product_id"`
	Name        string    `json:"product_name"`
	Description string    `json:"description"`
	Embedding   []float32 `json:"embedding"`
}

func (d *demo) publishEvents(ctx context.Context) error {
	var events io.Reader = bytes.NewReader(catalogue)
	if d.file != "" {
		file, err := os.Open(d.file)
		if err != nil {
			return err
		}
		defer file.Close()
		events = file
	}
	if err := d.publishLines(ctx, events); err != nil {
		return err
	}
	d.Printf("published %d events", d.publishedCount)
	if err := d.waitForDelivery(ctx, "opensearch", "qdrant"); err != nil {
		return err
	}
	if err := d.printQuery(ctx, lagQuery); err != nil {
		return err
	}
	if err := d.printFailures(ctx); err != nil {
		return err
	}
	return d.chooseSample(ctx)
}

func (d *demo) publishLines(ctx context.Context, events io.Reader) error {
	defer d.Step("publishing")()
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, maxMessageSize)
	var batch []*pubsub.Message
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			batch = append(batch, &pubsub.Message{Data: bytes.Clone(line)})
		}
		if len(batch) == publishBatchSize {
			if err := d.publish(ctx, batch...); err != nil {
				return err
			}
			batch = nil
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read %s, expected one event of at most 10 MB per line: %w", d.file, err)
	}
	return d.publish(ctx, batch...)
}

func (d *demo) publish(ctx context.Context, messages ...*pubsub.Message) error {
	ids, err := d.topic.Publish(ctx, messages...)
	d.publishedCount += len(ids)
	return err
}

// chooseSample selects a delivered product for the later steps, which must work with any input file.
func (d *demo) chooseSample(ctx context.Context) error {
	err := d.db.QueryRow(ctx, `
		SELECT product_id FROM relay.products JOIN relay.outbox USING (product_id)
		WHERE NOT deleted GROUP BY product_id HAVING bool_and(status = 'delivered')
		ORDER BY product_id LIMIT 1`).Scan(&d.sample.ID)
	if errors.Is(err, pgx.ErrNoRows) {
		return errors.New("no product reached both sinks, so there is nothing to search for")
	}
	if err != nil {
		return err
	}
	found, err := d.readDocument(ctx, &d.sample)
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("product %s is marked delivered, but OpenSearch lacks it", d.sample.ID)
	}
	return d.readVector(ctx, &d.sample)
}
