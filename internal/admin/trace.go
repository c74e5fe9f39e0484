package admin

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"slices"
	"time"

	"indexrelay/document"
	"indexrelay/internal/humanize"
	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/report"
)

// maxMatches bounds the products and the rejected messages of one trace.
const maxMatches = 20

// Trace is everything known about an id, which may be a product's or a message's.
type Trace struct {
	ID       string                   `json:"id"`
	Products []ProductTrace           `json:"products"`
	Rejected []report.RejectedMessage `json:"rejected"`
}

// Found reports whether the id is known at all.
func (t Trace) Found() bool { return len(t.Products)+len(t.Rejected) > 0 }

// ProductTrace is one product's events and its state in each sink.
type ProductTrace struct {
	ProductID string `json:"product_id"`
	Deleted   bool   `json:"deleted"`
	// Document is the current event, without its embedding.
	Document   json.RawMessage `json:"document"`
	Dimensions int64           `json:"dimensions"`
	// EventCount includes the events that a limit left out.
	EventCount int64             `json:"event_count"`
	Events     []TracedEvent     `json:"events"`
	Sinks      []report.Delivery `json:"sinks"`
}

// TracedEvent is an event with its outcome.
type TracedEvent struct {
	report.StoredEvent
	// KnownSourceTime is the source time, or nil for an export of unknown age.
	KnownSourceTime *time.Time `json:"source_time"`
	Current         bool       `json:"current"`
	// Why names the event that superseded it, and the reason.
	Why string `json:"why"`
}

// Op is upsert or delete.
func (e TracedEvent) Op() string {
	if e.Deleted {
		return "delete"
	}
	return "upsert"
}

// ReadTrace looks an id up, giving each product up to maxEvents events.
func ReadTrace(ctx context.Context, db *postgres.DB, id string, maxEvents int) (Trace, error) {
	trace := Trace{ID: id, Products: []ProductTrace{}}
	productID, _ := document.CanonicalizeID(id)
	others, err := report.FindProductsByMessageID(ctx, db, id, maxMatches)
	if err != nil {
		return Trace{}, err
	}
	others = slices.DeleteFunc(others, func(other string) bool { return other == productID })
	for _, productID := range append([]string{productID}, others...) {
		history, err := report.ReadHistory(ctx, db, productID, maxEvents)
		if errors.Is(err, outbox.ErrNoProduct) {
			continue
		} else if err != nil {
			return Trace{}, err
		}
		trace.Products = append(trace.Products, buildProductTrace(productID, history))
	}
	page := report.RejectedPage{RejectedFilter: report.RejectedFilter{MessageID: id}, Limit: maxMatches}
	if trace.Rejected, err = report.ListRejectedMessages(ctx, db, page); err != nil || len(trace.Rejected) > 0 {
		return trace, err
	}
	trace.Rejected, err = report.FindRejectedMentions(ctx, db, productID, maxMatches)
	return trace, err
}

func buildProductTrace(productID string, h report.History) ProductTrace {
	// Many producers write é as \u00e9, which people cannot read.
	if plain, err := jsontext.AppendFormat(nil, h.Document); err == nil {
		h.Document = plain
	}
	product := ProductTrace{
		ProductID: productID, Document: h.Document, Dimensions: h.Dimensions,
		EventCount: h.EventCount, Events: make([]TracedEvent, len(h.Events)), Sinks: h.Deliveries,
	}
	for i, event := range h.Events {
		traced := TracedEvent{StoredEvent: event, Current: event.ID == h.CurrentID, Why: explainOutcome(h, event)}
		if humanize.IsDated(event.SourceTime) {
			traced.KnownSourceTime = &event.SourceTime
		}
		product.Events[i] = traced
		product.Deleted = product.Deleted || traced.Current && event.Deleted
	}
	return product
}
