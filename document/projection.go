package document

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// ParseFieldList returns the field names of a setting, sorted and without duplicates.
func ParseFieldList(setting string, names []string) ([]string, error) {
	fields := make([]string, 0, len(names))
	for _, name := range names {
		if name = strings.TrimSpace(name); name == "" {
			continue
		} else if strings.ContainsAny(name, `[]"*`) {
			return nil, fmt.Errorf("%s must be field names or paths, such as attributes.color, with commas between them, not %q", setting, name)
		}
		fields = append(fields, name)
	}
	slices.Sort(fields)
	return slices.Compact(fields), nil
}

// FieldReader walks stored documents without decoding their values. The zero value is ready,
// and can be used for one document after another.
type FieldReader struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	name    []byte
}

// TrustedOptions skips the checks that a stored document passed at ingest.
var TrustedOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// VisitFields calls visit for each top-level field that the field list selects. If the list has only
// paths into a field, its value is reduced to those paths. The value is invalid once visit returns.
func (r *FieldReader) VisitFields(document []byte, names []string, visit func(name string, value jsontext.Value)) error {
	r.input = *bytes.NewBuffer(document)
	r.decoder.Reset(&r.input, TrustedOptions...)
	if _, err := r.decoder.ReadToken(); err != nil {
		return err
	}
	for found := 0; found < len(names) && r.decoder.PeekKind() != '}'; {
		quoted, err := r.decoder.ReadValue()
		if err != nil {
			return err
		}
		if r.name, err = jsontext.AppendUnquote(r.name[:0], quoted); err != nil {
			return err
		}
		value, err := r.decoder.ReadValue()
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(names, func(name string) bool { return name == string(r.name) }); i >= 0 {
			if !strings.Contains(names[i], ".") { // a path can match again, as a nested field
				found++
			}
			visit(names[i], value)
		} else if SelectsInside(names, string(r.name)) {
			name := string(r.name)
			if reduced := reduceValue(names, name, value); reduced != nil {
				visit(name, reduced)
			}
		}
	}
	return nil
}

// HasField reports whether the stored document has a non-null value at a field-list entry. A stored
// document never has "embedding".
func (r *FieldReader) HasField(document []byte, path string) (found bool) {
	names := []string{path}
	_ = r.VisitFields(document, names, func(name string, value jsontext.Value) { // a damaged document has no fields
		partitionValue(names, name, value, func(_ string, selected bool) { found = found || selected })
	})
	return found
}

// SelectsInside reports whether the field list has a descendant of the path.
func SelectsInside(names []string, path string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return len(name) > len(path) && name[len(path)] == '.' && name[:len(path)] == path
	})
}

// FindUnlistedPaths returns the non-null parts of a top-level field that the field list omits.
func FindUnlistedPaths(names []string, name string, value jsontext.Value) (paths []string) {
	partitionValue(names, name, value, func(path string, selected bool) {
		if !selected {
			paths = append(paths, path)
		}
	})
	return paths
}

// partitionValue visits each largest non-null part of value that is wholly selected or wholly omitted.
func partitionValue(names []string, path string, value jsontext.Value, visit func(path string, selected bool)) {
	switch kind, selected := value.Kind(), slices.Contains(names, path); {
	case kind == 'n':
	case !selected && (kind == '{' || kind == '[') && SelectsInside(names, path):
		for childPath, child := range IterateChildren(path, value) {
			partitionValue(names, childPath, child, visit)
		}
	default:
		visit(path, selected)
	}
}

// reduceValue returns the selected parts of value in their original structure, or nil if there are none.
func reduceValue(names []string, path string, value jsontext.Value) (reduced jsontext.Value) {
	if slices.Contains(names, path) {
		return value
	} else if !SelectsInside(names, path) {
		return nil
	}
	for childPath, child := range IterateChildren(path, value) {
		if child = reduceValue(names, childPath, child); child == nil {
			continue
		}
		if reduced = append(reduced, ','); childPath != path {
			reduced, _ = jsontext.AppendQuote(reduced, childPath[len(path)+1:]) // the name matched a valid one
			reduced = append(reduced, ':')
		}
		reduced = append(reduced, child...)
	}
	if reduced == nil {
		return nil
	}
	reduced[0] = value[0]
	return append(reduced, value[len(value)-1])
}

// IterateChildren yields an object's members or an array's elements with their paths; an element
// has the path of its array. A scalar has no children. The children are slices of value.
func IterateChildren(path string, value jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		kind := value.Kind()
		if kind != '{' && kind != '[' {
			return
		}
		decoder := jsontext.NewDecoder(bytes.NewBuffer(value), TrustedOptions...)
		_, _ = decoder.ReadToken() // the opening delimiter
		for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
			childPath := path
			if kind == '{' {
				name, err := decoder.ReadToken()
				if err != nil {
					return
				}
				childPath += "." + name.String()
			}
			child, err := decoder.ReadValue()
			end := int(decoder.InputOffset())
			if err != nil || !yield(childPath, value[end-len(child):end:end]) {
				return
			}
		}
	}
}

// MergeFields sets overlay's fields in base, and merges the members where both have an object.
func MergeFields(base, overlay map[string]jsontext.Value) {
	for name, value := range overlay {
		var baseMembers, members map[string]jsontext.Value
		if value.Kind() == '{' && base[name].Kind() == '{' && json.Unmarshal(base[name], &baseMembers) == nil && json.Unmarshal(value, &members) == nil {
			MergeFields(baseMembers, members)
			value, _ = json.Marshal(baseMembers, json.Deterministic(true), jsontext.PreserveRawStrings(true)) // it was just parsed
		}
		base[name] = value
	}
}
