package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
	"uuid"

	"cloud.google.com/go/pubsub/v2"

	"indexrelay/tools/devserver"
)

func (d *demo) stopQdrant(ctx context.Context) error {
	if err := d.servers.Stop(ctx, devserver.Qdrant); err != nil {
		return err
	}
	const rounds, perRound = 2, 5
	for range rounds {
		if err := d.publishVariants(ctx, perRound); err != nil {
			return err
		}
		d.Printf("published %d new products", perRound)
		if err := d.waitForDelivery(ctx, "opensearch"); err != nil {
			return err
		}
		if err := sleep(ctx, 2*time.Second); err != nil { // so that the lag is visible
			return err
		}
		if err := d.printQuery(ctx, lagQuery); err != nil {
			return err
		}
	}
	return nil
}

// publishVariants publishes copies of d.sample, whose vector has the collection's dimension.
func (d *demo) publishVariants(ctx context.Context, count int) error {
	for range count {
		variant := d.sample
		variant.ID = uuid.New().String()
		variant.Name = fmt.Sprintf("%s, edition %d", variant.Name, d.publishedCount)
		body, err := json.Marshal(variant)
		if err != nil {
			return err
		}
		if err := d.publish(ctx, &pubsub.Message{Data: body}); err != nil {
			return err
		}
		d.latest = variant
	}
	return nil
}

func (d *demo) restartQdrant(ctx context.Context) error {
	if err := d.servers.Start(ctx, devserver.Qdrant); err != nil {
		return err
	}
	if err := d.waitForDelivery(ctx, "qdrant"); err != nil {
		return err
	}
	if err := d.printQuery(ctx, lagQuery); err != nil {
		return err
	}
	if err := d.readVector(ctx, &d.latest); err != nil {
		return err
	}
	d.Printf("Qdrant has %q, which was published while it was down", d.latest.Name)
	return nil
}

func (d *demo) repairDocument(ctx context.Context) error {
	if _, err := d.callOpenSearch(ctx, http.MethodDelete, "_doc/"+d.sample.ID, "", nil); err != nil {
		return err
	}
	document := product{ID: d.sample.ID}
	if found, err := d.readDocument(ctx, &document); err != nil || found {
		return errors.Join(errors.New("the document could not be deleted"), err)
	}
	d.Printf("DELETE /%s/_doc/%s: %q is deleted", targetName, d.sample.ID, d.sample.Name)

	err := d.printQuery(ctx, fmt.Sprintf(
		"UPDATE relay.outbox SET status = 'pending' WHERE sink = 'opensearch' AND product_id = '%s' RETURNING status", d.sample.ID))
	if err != nil {
		return err
	}
	if err := d.waitUntil(ctx, "the document", func() (bool, error) { return d.readDocument(ctx, &document) }); err != nil {
		return err
	}
	d.Printf("GET /%s/_source/%s: %q is restored", targetName, document.ID, document.Name)
	return nil
}
