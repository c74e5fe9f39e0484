package qdrant

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"

	"github.com/qdrant/go-client/qdrant"

	"indexrelay/document"
	"indexrelay/workers"
)

// readValue keeps integer literals as integers, so that they match integer filters exactly.
func readValue(decoder *jsontext.Decoder) (*qdrant.Value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch kind := token.Kind(); kind {
	case 'n':
		return qdrant.NewValueNull(), nil
	case 't', 'f':
		return qdrant.NewValueBool(kind == 't'), nil
	case '"':
		return qdrant.NewValueString(token.String()), nil
	case '0':
		if integer, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return qdrant.NewValueInt(integer), nil
		}
		number, err := strconv.ParseFloat(token.String(), 64)
		return qdrant.NewValueDouble(number), err
	default:
		var values []*qdrant.Value
		for next := decoder.PeekKind(); next != ']' && next != '}'; next = decoder.PeekKind() {
			value, err := readValue(decoder)
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
		if _, err = decoder.ReadToken(); kind == '[' {
			return qdrant.NewValueList(&qdrant.ListValue{Values: values}), err
		}
		fields := make(map[string]*qdrant.Value, len(values)/2)
		for pair := range slices.Chunk(values, 2) {
			fields[pair[0].GetStringValue()] = pair[1]
		}
		return qdrant.NewValueStruct(&qdrant.Struct{Fields: fields}), err
	}
}

// int64Digits is the number of digits from which an integer can overflow int64.
const int64Digits = 19

// findInexactInteger returns an integer in value that neither an int64 nor a double holds, or nil.
func findInexactInteger(value jsontext.Value) jsontext.Value {
	if len(value) < int64Digits {
		return nil
	} else if value.Kind() == '0' && !bytes.ContainsAny(value, ".eE") {
		_, err := strconv.ParseInt(string(value), 10, 64)
		if number, _ := strconv.ParseFloat(string(value), 64); err != nil && strconv.FormatFloat(number, 'f', 0, 64) != string(value) {
			return value
		}
	}
	for _, child := range document.IterateChildren("", value) {
		if integer := findInexactInteger(child); integer != nil {
			return integer
		}
	}
	return nil
}

func newPayloadFailure(name, detail string) *workers.Failure {
	return &workers.Failure{Class: workers.ErrorPermanent, Cause: "payload field " + name + " does not fit Qdrant", Detail: detail}
}

// appendJSON is the inverse of readValue. A double with no fraction gets ".0", so that it stays a double.
func appendJSON(text jsontext.Value, value *qdrant.Value) jsontext.Value {
	appendClosing := func(end byte) jsontext.Value {
		if text[len(text)-1] == ',' {
			text = text[:len(text)-1]
		}
		return append(text, end)
	}
	switch kind := value.GetKind().(type) {
	case *qdrant.Value_BoolValue:
		return strconv.AppendBool(text, kind.BoolValue)
	case *qdrant.Value_IntegerValue:
		return strconv.AppendInt(text, kind.IntegerValue, 10)
	case *qdrant.Value_DoubleValue:
		number := strconv.FormatFloat(kind.DoubleValue, 'g', -1, 64)
		if !strings.ContainsAny(number, ".e") {
			number += ".0"
		}
		return append(text, number...)
	case *qdrant.Value_StringValue:
		text, _ = jsontext.AppendQuote(text, kind.StringValue) // protobuf has validated the UTF-8
		return text
	case *qdrant.Value_ListValue:
		text = append(text, '[')
		for _, element := range kind.ListValue.GetValues() {
			text = append(appendJSON(text, element), ',')
		}
		return appendClosing(']')
	case *qdrant.Value_StructValue:
		text = append(text, '{')
		for name, member := range kind.StructValue.GetFields() {
			text, _ = jsontext.AppendQuote(text, name)
			text = append(appendJSON(append(text, ':'), member), ',')
		}
		return appendClosing('}')
	}
	return append(text, "null"...)
}
