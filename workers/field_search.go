package workers

import (
	"context"
	"slices"
	"sync"

	"indexrelay/document"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
)

const fieldSearchPageSize = 1000

// fieldTracker tracks the configured fields that this dispatcher has not yet found in any product.
type fieldTracker struct {
	mu sync.Mutex
	// missing is copy-on-write.
	missing    []string
	sawProduct bool
}

func (t *fieldTracker) getMissing() (missing []string, sawProduct bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.missing, t.sawProduct
}

func (t *fieldTracker) observeItems(items []outbox.Item) {
	missing, _ := t.getMissing()
	var reader document.FieldReader
	var found []string
	isLive := func(item outbox.Item) bool { return !item.Deleted && !item.Missing }
	for _, field := range missing {
		hasField := func(item outbox.Item) bool {
			return isLive(item) && (field == "embedding" || reader.HasField(item.Document, field))
		}
		if slices.ContainsFunc(items, hasField) {
			found = append(found, field)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sawProduct = t.sawProduct || slices.ContainsFunc(items, isLive)
	t.missing = slices.DeleteFunc(slices.Clone(t.missing), func(field string) bool { return slices.Contains(found, field) })
}

// searchFields scans the products once per field list, and stores the fields that no product has. It stops
// early when every field has been found.
func (d *Dispatcher) searchFields(ctx context.Context, stored registry.Sink) error {
	if stored.MissingFields != nil {
		return nil
	}
	var buffer []byte
	for after := ""; ; {
		missing, sawProduct := d.fields.getMissing()
		ids, err := report.ListProductIDs(ctx, d.db, after, fieldSearchPageSize)
		if err != nil {
			return err
		} else if sawProduct && (len(missing) == 0 || len(ids) == 0) {
			return registry.SetMissingFields(ctx, d.db, d.spec, missing)
		} else if len(ids) == 0 {
			return nil
		}
		buffer = slices.Grow(buffer, maxBatchBytes)
		items, err := outbox.ReadItems(ctx, d.db, outbox.ReadRequest{ProductIDs: ids, Buffer: buffer})
		if err != nil {
			return err
		}
		d.fields.observeItems(items)
		after = ids[len(items)-1]
	}
}

// reportFoundFields removes from the stored result of searchFields the fields that this dispatcher has
// found since.
func (d *Dispatcher) reportFoundFields(ctx context.Context, stored registry.Sink) error {
	missing, _ := d.fields.getMissing()
	if !slices.ContainsFunc(stored.MissingFields, func(field string) bool { return !slices.Contains(missing, field) }) {
		return nil
	}
	return registry.SetMissingFields(ctx, d.db, d.spec, missing)
}
