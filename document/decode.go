package document

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"time"
)

// Limits on one message.
const (
	MaxMessageBytes = 16 << 20
	MaxNesting      = 32 // Qdrant refuses a payload nested deeper
	MaxDimensions   = 65536
	MaxIDBytes      = 512 // OpenSearch's limit for _id
	// MaxFuture is how far updated_at may lead the clock; a later time would supersede real changes.
	MaxFuture = 24 * time.Hour
)

// Format holds the settings that say how producers write events.
type Format struct {
	ProductIDFormat IDFormat `name:"product-id-format" env:"PRODUCT_ID_FORMAT" enum:"uuid,any" default:"uuid" help:"What a product_id may be: uuid, or any for SKUs and integers too."`
	OrdinaryFields  []string `name:"ordinary-fields" env:"ORDINARY_FIELDS" help:"Which of op, version and updated_at are plain data that say nothing about the event."`
	UpdatedAtZone   string   `name:"updated-at-zone" env:"UPDATED_AT_ZONE" help:"Time zone of an updated_at that names none, such as UTC or Europe/Berlin."`
}

// ValidationError says why a message is not a valid event. It names the field and never quotes its value.
type ValidationError struct {
	Field   string
	Problem string
}

func (e *ValidationError) Error() string { return e.Field + ": " + e.Problem }

// Decoder turns message bodies into events. It is safe for concurrent use.
type Decoder struct {
	idFormat       IDFormat
	ordinaryFields []string
	zone           *time.Location
}

// NewDecoder validates the format's settings.
func NewDecoder(format Format) (*Decoder, error) {
	d := &Decoder{idFormat: format.ProductIDFormat}
	for _, name := range format.OrdinaryFields {
		name = string(bytes.TrimSpace([]byte(name)))
		if name != "op" && name != "version" && name != "updated_at" {
			return nil, fmt.Errorf("ORDINARY_FIELDS may list op, version and updated_at, not %q", name)
		}
		d.ordinaryFields = append(d.ordinaryFields, name)
	}
	if format.UpdatedAtZone != "" {
		var err error
		if d.zone, err = time.LoadLocation(format.UpdatedAtZone); err != nil {
			return nil, fmt.Errorf("UPDATED_AT_ZONE: %w", err)
		}
	}
	return d, nil
}

// WithoutEnvelope returns a decoder that takes op, version and updated_at for plain data.
func (d *Decoder) WithoutEnvelope() *Decoder {
	return &Decoder{idFormat: d.idFormat, ordinaryFields: []string{"op", "version", "updated_at"}}
}

// Decode validates a body and returns its event or a *ValidationError. The event
// shares no memory with the body.
func (d *Decoder) Decode(body []byte) (event Event, err error) {
	if len(body) > MaxMessageBytes {
		return Event{}, &ValidationError{"message", fmt.Sprintf("larger than the limit of %d bytes", MaxMessageBytes)}
	}
	object := objectPool.Get().(*parsedObject)
	defer objectPool.Put(object)
	if err := object.parse(bytes.TrimPrefix(body, []byte("\uFEFF"))); err != nil {
		return Event{}, err
	}
	if err := d.readEnvelope(object, &event); err != nil {
		return Event{}, err
	}
	if !event.Deleted {
		if err := validateTextFields(object); err != nil {
			return Event{}, err
		}
		if len(object.vector) == 0 {
			return Event{}, &ValidationError{"embedding", describeVectorProblem(object.getValue("embedding"))}
		}
		event.Embedding = bytes.Clone(object.vector)
	}
	event.Document = encodeDocument(object, &event)
	return event, nil
}

func (d *Decoder) readEnvelope(object *parsedObject, event *Event) (err error) {
	if event.ProductID, err = d.idFormat.parseID(object.getValue("product_id")); err != nil {
		return err
	}
	if value := d.getReservedValue(object, "op"); value != nil {
		if event.Deleted, err = readOp(value); err != nil {
			return err
		}
	}
	if value := d.getReservedValue(object, "version"); value != nil {
		if event.Version, err = readVersion(value); err != nil {
			return err
		}
	}
	if value := d.getReservedValue(object, "updated_at"); value != nil {
		event.UpdatedAt, err = readTime(value, d.zone)
	}
	return err
}

func (d *Decoder) getReservedValue(object *parsedObject, name string) jsontext.Value {
	if slices.Contains(d.ordinaryFields, name) {
		return nil
	}
	return object.getValue(name)
}

func validateTextFields(object *parsedObject) error {
	for _, name := range []string{"product_name", "description"} {
		if value := object.getValue(name); value == nil {
			return &ValidationError{name, "missing"}
		} else if value.Kind() != '"' {
			return &ValidationError{name, "must be a string"}
		}
	}
	if tags := object.findMember("tags"); tags != nil && !tags.isStringList {
		return &ValidationError{"tags", "must be a list of strings"}
	}
	return nil
}

// encodeDocument copies each value as it was sent, so that no number loses a digit.
func encodeDocument(object *parsedObject, event *Event) []byte {
	doc := make([]byte, 0, object.textBytes+64)
	doc = append(doc, `{"product_id":`...)
	doc, _ = jsontext.AppendQuote(doc, event.ProductID) // valid UTF-8, like every parsed name
	for _, m := range object.members {
		if name := string(m.name); name == "product_id" || name == "embedding" {
			continue
		}
		doc, _ = jsontext.AppendQuote(append(doc, ','), m.name)
		doc = append(doc, ':')
		if bytes.ContainsAny(m.value, "\r\n") {
			doc, _ = jsontext.AppendFormat(doc, m.value, jsontext.PreserveRawStrings(true))
		} else {
			doc = append(doc, m.value...)
		}
	}
	if !event.Deleted && object.getValue("tags") == nil {
		doc = append(doc, `,"tags":[]`...)
	}
	return append(doc, '}')
}
