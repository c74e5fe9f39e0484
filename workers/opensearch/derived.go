package opensearch

import (
	"encoding/json/jsontext"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"indexrelay/document"
)

// findDerivedDifference compares documents of an index with derived source, which rebuilds _source
// from the indexed values: it flattens arrays of objects, sorts arrays and converts values to their
// fields' types. It returns the top-level name of a field that differs, or "".
func (m *indexMapping) findDerivedDifference(expectedSource, storedSource jsontext.Value) string {
	expected, stored := m.collectLeaves(expectedSource), m.collectLeaves(storedSource)
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(expected)), slices.Sorted(maps.Keys(stored))) {
		if !m.findField(path).hasSameDerivedValues(expected[path], stored[path]) {
			name, _, _ := strings.Cut(path, ".")
			return name
		}
	}
	return ""
}

// collectLeaves returns the values of each mapped field. Derived source omits the other fields.
func (m *indexMapping) collectLeaves(source jsontext.Value) map[string][]jsontext.Value {
	leaves := map[string][]jsontext.Value{}
	var collect func(path string, value jsontext.Value)
	collect = func(path string, value jsontext.Value) {
		switch field, kind := m.findField(path), value.Kind(); {
		case field == nil:
		case field.isParsedObject() || kind == '[' && field.Type != vectorType:
			for childPath, child := range document.IterateChildren(path, value) {
				collect(childPath, child)
			}
		case kind != 'n':
			leaves[path] = append(leaves[path], value)
		case field.NullValue != nil:
			leaves[path] = append(leaves[path], field.NullValue)
		}
	}
	fields := parseObject(source)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		collect(name, fields[name])
	}
	return leaves
}

// hasSameDerivedValues is true if a value's derived form is unknown: a false difference is worse than a missed one.
func (f *fieldMapping) hasSameDerivedValues(expected, stored []jsontext.Value) bool {
	if f.Type == vectorType {
		return slices.EqualFunc(expected, stored, f.isSameVector)
	}
	var normalized [2][]string
	for i, values := range [][]jsontext.Value{expected, stored} {
		for _, value := range values {
			text, known := f.normalizeValue(getScalarText(value))
			if !known {
				return true
			}
			normalized[i] = append(normalized[i], text)
		}
		if f.Type != "text" {
			slices.Sort(normalized[i])
		}
		if f.Type != "text" && !f.isNumeric() {
			normalized[i] = slices.Compact(normalized[i])
		}
	}
	return slices.Equal(normalized[0], normalized[1])
}

// normalizeValue returns the same text for a value and for its derived form.
func (f *fieldMapping) normalizeValue(text string) (normalized string, known bool) {
	switch f.Type {
	case "text", "keyword", "wildcard":
		return text, true
	case "boolean":
		return strconv.FormatBool(text == "true"), true
	case "ip":
		address, err := netip.ParseAddr(text)
		return address.Unmap().String(), err == nil
	case "date", "date_nanos":
		return f.normalizeDate(text)
	}
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || !f.isNumeric():
		return "", false
	case significandBits[f.Type] > 0:
		return strconv.FormatFloat(f.roundNumber(number)+0, 'g', -1, 64), true // adding 0 turns -0 into 0
	case selectLargeIntegerType(text) != "":
		return text, true
	}
	return strconv.FormatFloat(f.roundNumber(number)+0, 'f', 0, 64), true
}

// normalizeDate returns epoch milliseconds. It knows only the default formats.
func (f *fieldMapping) normalizeDate(text string) (normalized string, known bool) {
	if f.Format != "" && (!strings.Contains(strings.Split(f.Format, "||")[0], "date_optional_time") || strings.Contains(f.Format, "epoch_second")) {
		return "", false
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly, "2006"} {
		if timestamp, err := time.Parse(layout, text); err == nil {
			return strconv.FormatInt(timestamp.UnixMilli(), 10), true
		}
	}
	_, err := strconv.ParseInt(text, 10, 64)
	return text, err == nil
}
