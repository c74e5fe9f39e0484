package document

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"sync"
)

// parsedObject is a message's top-level members, without the null ones. Nearly all of a message is its
// embedding, so that is parsed once by appendVector and removed; jsontext validates the remainder.
type parsedObject struct {
	members   []member
	vector    []byte
	textBytes int

	decoder   jsontext.Decoder
	input     bytes.Buffer
	remainder []byte
}

type member struct {
	name         []byte
	value        jsontext.Value
	isStringList bool
}

var objectPool = sync.Pool{New: func() any { return new(parsedObject) }}

func (o *parsedObject) findMember(name string) *member {
	for i := range o.members {
		if string(o.members[i].name) == name {
			return &o.members[i]
		}
	}
	return nil
}

func (o *parsedObject) getValue(name string) jsontext.Value {
	if m := o.findMember(name); m != nil {
		return m.value
	}
	return nil
}

const whitespace = " \t\r\n"

func (o *parsedObject) parse(text []byte) error {
	o.members, o.vector, o.textBytes = o.members[:0], o.vector[:0], 0
	if text = bytes.TrimLeft(text, whitespace); len(text) == 0 {
		return &ValidationError{"message", "empty"}
	} else if text[0] != '{' || bytes.HasPrefix(text, []byte("{\x00")) { // UTF-16 with no mark
		return &ValidationError{"message", "must be one JSON object, in UTF-8"}
	}
	o.reset(text)
	if _, err := o.decoder.ReadToken(); err != nil {
		return newSyntaxError(err)
	}
	for o.decoder.PeekKind() != '}' {
		name, err := o.decoder.ReadValue()
		if err != nil {
			return newSyntaxError(err)
		}
		m := member{name: unquote(o.sliceLastValue(text, name))}
		if string(m.name) == "embedding" {
			if rest, ok := o.extractVector(text); ok {
				text = rest
				continue
			}
		}
		if err := o.readValue(text, &m); err != nil {
			return err
		}
		if m.value.Kind() != 'n' {
			o.members = append(o.members, m)
			o.textBytes += len(m.name) + len(m.value) + 4
		}
	}
	if _, err := o.decoder.ReadToken(); err != nil {
		return newSyntaxError(err)
	}
	if len(bytes.TrimLeft(text[o.decoder.InputOffset():], whitespace)) > 0 {
		return &ValidationError{"message", "must be one JSON object, with nothing after it"}
	}
	return nil
}

func (o *parsedObject) reset(text []byte) {
	o.input = *bytes.NewBuffer(text) // jsontext reads a bytes.Buffer in place
	o.decoder.Reset(&o.input)
}

// sliceLastValue finds a value in the text; the decoder's own slice is invalid after its next call.
func (o *parsedObject) sliceLastValue(text []byte, value jsontext.Value) []byte {
	end := int(o.decoder.InputOffset())
	return text[end-len(value) : end]
}

// extractVector parses the value after the name just read. If that is a vector, the decoder continues
// in a copy of the text that has null in its place, so it still sees every name.
func (o *parsedObject) extractVector(text []byte) (rest []byte, ok bool) {
	nameEnd := o.decoder.InputOffset()
	value, ok := bytes.CutPrefix(bytes.TrimLeft(text[nameEnd:], whitespace), []byte(":"))
	if !ok {
		return nil, false
	}
	vector, after, problem := appendVector(o.vector, bytes.TrimLeft(value, whitespace))
	if problem != "" {
		return nil, false
	}
	o.vector = vector
	o.remainder = append(append(append(o.remainder[:0], text[:nameEnd]...), ":null "...), after...)
	o.reset(o.remainder)
	_, _ = o.decoder.ReadToken() // all up to the null has been checked once
	for o.decoder.InputOffset() <= nameEnd && o.decoder.SkipValue() == nil {
	}
	return o.remainder, true
}

func (o *parsedObject) readValue(text []byte, m *member) error {
	kind := o.decoder.PeekKind()
	if kind != '[' && kind != '{' {
		value, err := o.decoder.ReadValue()
		if err != nil {
			return newSyntaxError(err)
		}
		m.value = o.sliceLastValue(text, value)
		return nil
	}
	m.isStringList = kind == '['
	for start := -1; ; {
		token, err := o.decoder.ReadToken()
		if err != nil {
			return newSyntaxError(err)
		}
		switch depth := o.decoder.StackDepth(); {
		case start < 0:
			start = int(o.decoder.InputOffset()) - 1
		case depth == 1:
			m.value = text[start:o.decoder.InputOffset()]
			return nil
		case depth > MaxNesting:
			return &ValidationError{formatFieldName(string(m.name)), fmt.Sprintf("nested deeper than the limit of %d", MaxNesting)}
		case token.Kind() != '"':
			m.isStringList = false
		}
	}
}

// unquote takes a JSON string that has been validated.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

func formatFieldName(name string) string {
	if name == "" || len(name) > 100 {
		return "message"
	}
	return name
}

func newSyntaxError(err error) error {
	field := "message"
	var syntax *jsontext.SyntacticError
	if errors.As(err, &syntax) {
		err = syntax.Err
		for first := range syntax.JSONPointer.Tokens() {
			field = formatFieldName(first)
			break
		}
	}
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return &ValidationError{field, "a name appears twice, so its value is ambiguous"}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &ValidationError{field, "the JSON ends too early"}
	default:
		return &ValidationError{field, "not valid JSON: " + err.Error()}
	}
}
