package qdrant

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"indexrelay/document"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// Field numbers of Qdrant's messages.
const (
	upsertPointsField                                  protowire.Number = 3
	pointIDField, pointPayloadField, pointVectorsField protowire.Number = 1, 3, 4
	idUUIDField                                        protowire.Number = 2
	entryKeyField, entryValueField                     protowire.Number = 1, 2
	valueIntegerField, valueStringField                protowire.Number = 3, 4
	vectorsUnnamedField, vectorsNamedField             protowire.Number = 1, 2
	namedEntryField, vectorDenseField, denseDataField  protowire.Number = 1, 101, 1
)

// pointEncoder encodes the points of an upsert in protobuf wire format. A stored embedding is already
// in that format, so it is copied without being decoded.
type pointEncoder struct {
	buffer []byte

	spec   registry.SinkSpec
	target *collection
	// inexact is the failure of the current point if Qdrant would alter one of its values.
	inexact *workers.Failure
	fence   []byte
	fields  document.FieldReader
	prefix  []byte // the current point, up to its vector
	value   []byte
	text    []byte
}

func (s *Sink) newPointEncoder(fence int64, target *collection) *pointEncoder {
	return &pointEncoder{
		spec: s.spec, target: target,
		fence: protowire.AppendVarint(protowire.AppendTag(nil, valueIntegerField, protowire.VarintType), uint64(fence)),
	}
}

// addPoint appends an item's point, or returns its failure and appends nothing.
func (e *pointEncoder) addPoint(item outbox.Item) *workers.Failure {
	start := len(e.buffer)
	failure := e.encodePoint(item)
	if failure = cmp.Or(failure, e.inexact); failure != nil {
		e.buffer = e.buffer[:start]
	}
	return failure
}

// encodePoint appends an item's point even if it is inexact, because CompareItems needs it.
func (e *pointEncoder) encodePoint(item outbox.Item) *workers.Failure {
	vector, failure := e.extractVector(item)
	if failure != nil {
		return failure
	}
	e.inexact = checkDatatype(vector, e.target.vector)
	id, derived := ComputePointID(item.ProductID)
	e.prefix = append(appendHeaders(e.prefix[:0], len(id), pointIDField, idUUIDField), id...)
	e.addPayload(FenceKey, e.fence)
	names := e.spec.Fields
	if derived && !slices.Contains(names, "product_id") {
		names = append(slices.Clip(names), "product_id")
	}
	err := e.fields.VisitFields(item.Document, names, func(name string, value jsontext.Value) {
		if err := e.encodeValue(value); err != nil {
			failure = newPayloadFailure(name, err.Error())
		} else if integer := findInexactInteger(value); integer != nil {
			e.inexact = newPayloadFailure(name, fmt.Sprintf("%.40s is outside the range of int64; send it as a string", integer))
		}
		e.addPayload(name, e.value)
	})
	if err != nil {
		return workers.NewDamagedDocumentFailure(err)
	} else if failure != nil {
		return failure
	}

	if getVectorName(e.spec) == "" {
		e.prefix = appendHeaders(e.prefix, len(vector), pointVectorsField, vectorsUnnamedField, vectorDenseField, denseDataField)
	} else {
		e.value = append(appendHeaders(e.value[:0], len(getVectorName(e.spec)), entryKeyField), getVectorName(e.spec)...)
		e.value = appendHeaders(e.value, len(vector), entryValueField, vectorDenseField, denseDataField)
		e.prefix = append(appendHeaders(e.prefix, len(e.value)+len(vector), pointVectorsField, vectorsNamedField, namedEntryField), e.value...)
	}
	e.buffer = append(append(appendHeaders(e.buffer, len(e.prefix)+len(vector), upsertPointsField), e.prefix...), vector...)
	return nil
}

// extractVector checks the size here, because Qdrant would reject the whole request.
func (e *pointEncoder) extractVector(item outbox.Item) ([]byte, *workers.Failure) {
	vector := item.Embedding
	if field := getVectorField(e.spec); field != "" {
		_, parseErr := document.ParseVector(nil)
		err := e.fields.VisitFields(item.Document, []string{field}, func(_ string, value jsontext.Value) {
			vector, parseErr = document.ParseVector(value)
		})
		if err != nil {
			return nil, workers.NewDamagedDocumentFailure(err)
		} else if parseErr != nil {
			return nil, &workers.Failure{Class: workers.ErrorPermanent, Cause: "no vector in field " + field, Detail: parseErr.Error()}
		}
	}
	if size := len(vector) / 4; size != e.target.vectorSize {
		return nil, &workers.Failure{
			Class: workers.ErrorPermanent, Cause: "wrong vector size",
			Detail: fmt.Sprintf("the vector has %d dimensions and the collection takes %d", size, e.target.vectorSize),
		}
	}
	return vector, nil
}

func (e *pointEncoder) addPayload(key string, value []byte) {
	e.prefix = appendHeaders(e.prefix, computeFieldSize(entryKeyField, len(key))+computeFieldSize(entryValueField, len(value)), pointPayloadField)
	e.prefix = append(appendHeaders(e.prefix, len(key), entryKeyField), key...)
	e.prefix = append(appendHeaders(e.prefix, len(value), entryValueField), value...)
}

func (e *pointEncoder) encodeValue(text jsontext.Value) (err error) {
	if text.Kind() == '"' {
		e.text, err = jsontext.AppendUnquote(e.text[:0], text)
		e.value = append(appendHeaders(e.value[:0], len(e.text), valueStringField), e.text...)
		return err
	}
	value, err := readValue(jsontext.NewDecoder(bytes.NewBuffer(text)))
	if err == nil {
		e.value, err = proto.MarshalOptions{}.MarshalAppend(e.value[:0], value)
	}
	return err
}

func computeFieldSize(field protowire.Number, contentSize int) int {
	return protowire.SizeTag(field) + protowire.SizeBytes(contentSize)
}

// appendHeaders appends the tag and length of each nested field, outermost first. The innermost has contentSize bytes.
func appendHeaders(buffer []byte, contentSize int, fields ...protowire.Number) []byte {
	for i, field := range fields {
		size := contentSize
		for j := len(fields) - 1; j > i; j-- {
			size = computeFieldSize(fields[j], size)
		}
		buffer = protowire.AppendVarint(protowire.AppendTag(buffer, field, protowire.BytesType), uint64(size))
	}
	return buffer
}
