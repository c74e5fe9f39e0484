package document

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"unicode"
	"uuid"
)

// IDFormat says what a product id may be.
type IDFormat string

// The id formats.
const (
	IDFormatUUID IDFormat = "uuid"
	IDFormatAny  IDFormat = "any"
)

// CanonicalizeID returns a UUID in any common notation in lower-case hyphenated form, and any other
// id unchanged.
func CanonicalizeID(id string) (canonical string, isUUID bool) {
	const urnPrefix = "urn:uuid:" // case-insensitive by RFC 8141, and lower case only for uuid.Parse
	text := id
	if len(id) == len(urnPrefix)+36 && strings.EqualFold(id[:len(urnPrefix)], urnPrefix) {
		text = id[len(urnPrefix):]
	}
	parsed, err := uuid.Parse(text)
	if err != nil {
		return id, false
	}
	return parsed.String(), true
}

func (f IDFormat) parseID(value jsontext.Value) (string, error) {
	invalid := func(problem string) (string, error) { return "", &ValidationError{"product_id", problem} }
	var id string
	switch value.Kind() {
	case 0:
		return invalid("missing")
	case '"':
		id = string(unquote(value))
	case '0':
		if id = string(value); strings.ContainsAny(id, ".eE") {
			return invalid("a number must be written as a plain integer")
		}
	default:
		return invalid("must be a string")
	}
	if canonical, isUUID := CanonicalizeID(id); isUUID && value.Kind() == '"' {
		return canonical, nil
	}
	switch {
	case id == "":
		return invalid("empty")
	case strings.TrimSpace(id) != id:
		return invalid("starts or ends with white space")
	case f != IDFormatAny:
		return invalid("not a UUID; set PRODUCT_ID_FORMAT=any to accept SKUs and integers")
	case len(id) > MaxIDBytes:
		return invalid(fmt.Sprintf("longer than the limit of %d bytes", MaxIDBytes))
	case strings.ContainsFunc(id, unicode.IsControl):
		return invalid("holds a control character")
	}
	id, _ = CanonicalizeID(id)
	return id, nil
}
