// Package sinkimport implements `import --from-sinks`: it loads the products that the sinks already hold.
package sinkimport

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"uuid"

	"indexrelay/document"
	"indexrelay/ingest"
	"indexrelay/internal/apperror"
	"indexrelay/internal/target"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// sinksOrigin has the earliest time that can be stored, so its events lose to an undated file too.
var sinksOrigin = outbox.Origin{Source: outbox.SinksSource, SourceTime: outbox.MinSourceTime}

type loader struct {
	target.Service
	idFormat    document.IDFormat
	decoder     *document.Decoder
	sinks       [2]workers.Exporter
	maxExamples int
	progress    target.Progress

	scanned, loaded atomic.Int64
}

// scanResult counts the products that a scan of one sink did not load.
type scanResult struct {
	known             atomic.Int64
	unpaired, invalid target.Sample
}

// LoadProducts makes an event, below every real one, of each product that both sinks hold and
// Postgres does not know. Where both have a field, the first sink's is taken. A product that only
// one holds is not loaded: it may be half deleted, and the rest of it would have to be invented.
func LoadProducts(ctx context.Context, service target.Service, specs [2]registry.SinkSpec, idFormat document.IDFormat, maxExamples int) (Result, error) {
	// A stored version or time is data to keep; as an event's own, it could supersede a live change.
	decoder, err := document.NewDecoder(document.Format{ProductIDFormat: idFormat})
	if err != nil {
		return Result{}, err
	}
	l := &loader{Service: service, idFormat: idFormat, decoder: decoder.WithoutEnvelope(), maxExamples: maxExamples, progress: service.StartProgress("reading the sinks")}
	defer l.progress.Clear()
	for i, spec := range specs {
		if l.sinks[i], err = openExporter(ctx, service, spec); err != nil {
			return Result{}, err
		}
	}
	first, err := l.scanSink(ctx, 0)
	if err != nil {
		return Result{}, err
	}
	known, loadedFirst := first.known.Load(), l.loaded.Load()
	second, err := l.scanSink(ctx, 1)
	// What the second sink keeps under ids of its own seemed to be in the first alone.
	if err == nil && first.unpaired.Count > 0 && l.loaded.Load() > loadedFirst {
		first, err = l.scanSink(ctx, 0)
	}
	if err != nil {
		return Result{}, err
	}
	return Result{
		Loaded: l.loaded.Load(), Known: known, Invalid: &first.invalid,
		OnlyIn: map[string]*target.Sample{specs[0].Name: &first.unpaired, specs[1].Name: &second.unpaired},
	}, nil
}

// openExporter needs no registered sink: the load may come before the first worker.
func openExporter(ctx context.Context, service target.Service, spec registry.SinkSpec) (workers.Exporter, error) {
	sink, err := service.OpenSpec(spec, target.AsExporter)
	if err != nil {
		return nil, err
	}
	identity, err := target.ReadTargetID(ctx, sink)
	if err == nil && identity == "" {
		err = apperror.NewConfigError("%s has no %q to load from; check the index or collection name", spec.Kind, spec.Destination())
	}
	if err != nil {
		return nil, err
	}
	stored := registry.Sink{SinkSpec: spec, Identity: spec.FormatIdentity(identity)}
	info, err := service.InspectTarget(ctx, stored, sink)
	if err == nil && info.Shared {
		err = target.NewSharedTargetError(spec.Destination(), "load them with --from-sinks. Import a file instead")
	}
	return sink, err
}

func (l *loader) scanSink(ctx context.Context, sinkIndex int) (*scanResult, error) {
	skipped := &scanResult{}
	pages := func(ctx context.Context, visit func([]workers.Entry) error) error {
		return l.sinks[sinkIndex].ScanEntries(ctx, func(entries []workers.Entry) error {
			for page := range slices.Chunk(entries, target.PageSize/2) {
				if err := visit(page); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return skipped, target.ProcessPages(ctx, pages, func(ctx context.Context, entries []workers.Entry) error {
		known, _, err := l.FindKnownEntries(ctx, entries)
		if err != nil {
			return err
		}
		var unknown []workers.Entry
		for i, entry := range entries {
			if !known[i] {
				unknown = append(unknown, entry)
			}
		}
		skipped.known.Add(int64(len(entries) - len(unknown)))
		l.progress.Set(l.scanned.Add(int64(len(entries))), 0)
		if len(unknown) == 0 {
			return nil
		}
		return l.loadEntries(ctx, sinkIndex, unknown, skipped)
	})
}

func (l *loader) loadEntries(ctx context.Context, sinkIndex int, entries []workers.Entry, skipped *scanResult) (err error) {
	counterparts := make([]workers.Entry, len(entries))
	for i, entry := range entries {
		counterparts[i].ProductID = entry.ProductID
	}
	var contents [2][]*workers.Content
	if contents[sinkIndex], err = l.sinks[sinkIndex].ExportEntries(ctx, entries); err != nil {
		return err
	} else if contents[1-sinkIndex], err = l.sinks[1-sinkIndex].ExportEntries(ctx, counterparts); err != nil {
		return err
	}
	var decoded []ingest.Entry
	for i, entry := range entries {
		if contents[sinkIndex][i] == nil {
			continue // deleted since the scan
		} else if contents[1-sinkIndex][i] == nil {
			skipped.unpaired.Add(target.Example{ID: entry.Key, Detail: l.describeIDProblem(entry.ProductID)}, l.maxExamples)
		} else if product, err := l.decodeProduct(entry.ProductID, contents[0][i], contents[1][i]); err != nil {
			skipped.invalid.Add(target.Example{ID: entry.Key, Detail: err.Error()}, l.maxExamples)
		} else {
			decoded = append(decoded, product)
		}
	}
	if _, err := ingest.AppendEntries(ctx, l.DB, decoded); err != nil {
		return err
	}
	for _, product := range decoded {
		if product.Result.Outcome == outbox.OutcomeRejected {
			skipped.invalid.Add(target.Example{ID: product.Event.ProductID, Detail: product.Result.Reason}, l.maxExamples)
		} else {
			l.loaded.Add(1)
		}
	}
	return nil
}

// describeIDProblem matters for a product that seems to be in one sink alone: the other may keep it under a
// number, where it is found only by loading it from there.
func (l *loader) describeIDProblem(id string) string {
	if _, isUUID := document.CanonicalizeID(id); isUUID || l.idFormat == document.IDFormatAny {
		return ""
	}
	return "not a UUID; it needs PRODUCT_ID_FORMAT=any"
}

// decodeProduct validates the fields as those of any message. The vector bypasses the decoder, as bytes.
func (l *loader) decodeProduct(id string, first, second *workers.Content) (entry ingest.Entry, err error) {
	vector := second.Embedding
	if vector == nil {
		vector = first.Embedding
	}
	if len(vector) == 0 {
		return entry, errors.New("embedding: missing")
	} else if slices.ContainsFunc(document.DecodeVector(vector), func(x float32) bool { return math.IsNaN(float64(x - x)) }) {
		return entry, errors.New("embedding: holds a number that is not finite")
	}
	fields := map[string]jsontext.Value{"product_name": jsontext.Value(`""`), "description": jsontext.Value(`""`)}
	document.MergeFields(fields, second.Fields)
	document.MergeFields(fields, first.Fields)
	fields["product_id"], _ = jsontext.AppendQuote(nil, id)
	fields["embedding"] = jsontext.Value("[0]")
	body, err := json.Marshal(fields, json.Deterministic(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		return entry, errors.New("message: not valid JSON")
	}
	if entry = ingest.DecodeEntry(l.decoder, uuid.New(), sinksOrigin, body); entry.Event == nil {
		return entry, errors.New(entry.Rejection.Reason)
	}
	entry.Event.Embedding, entry.Event.Background = vector, true
	entry.Event.Raw.Body = nil // body has a placeholder for the vector
	return entry, nil
}
