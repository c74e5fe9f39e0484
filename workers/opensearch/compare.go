package opensearch

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"iter"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"indexrelay/document"
	"indexrelay/outbox"
	"indexrelay/workers"
)

// CompareItems implements workers.Inspector.
func (s *Sink) CompareItems(ctx context.Context, items []outbox.Item) ([]workers.Comparison, error) {
	index, err := s.getIndex(ctx)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = item.ProductID
	}
	docs, err := s.fetchDocuments(ctx, ids)
	if err != nil {
		return nil, err
	}
	comparisons := make([]workers.Comparison, len(items))
	var fields document.FieldReader
	var expectedSource []byte
	inexact := s.checkNumbers(&index.Mappings, items).failures
	for i, doc := range docs {
		if comparisons[i] = (workers.Comparison{Present: doc.Found, Fence: doc.Version}); !doc.Found || items[i].Deleted {
			continue
		}
		if expectedSource, err = s.appendSource(expectedSource[:0], &fields, items[i]); err != nil {
			comparisons[i].Difference = workers.NewDamagedDocumentFailure(err).Cause
		} else if !bytes.Equal(expectedSource, doc.Source) {
			comparisons[i].Difference = index.findDifference(expectedSource, doc.Source)
		}
		if comparisons[i].Difference == "" && inexact[i] != nil {
			comparisons[i].Difference = workers.DescribeInexactValue(inexact[i])
		}
	}
	return comparisons, nil
}

// parseFields omits null members, which are equivalent to absent ones.
func (d storedDocument) parseFields() map[string]jsontext.Value {
	fields := map[string]jsontext.Value{}
	_ = json.Unmarshal(d.Source, &fields, lenientOptions) // a document with no source has no fields
	maps.DeleteFunc(fields, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	return fields
}

func (index *indexInfo) findDifference(expectedSource, storedSource jsontext.Value) string {
	mapping := &index.Mappings
	if index.Settings.Index.DerivedSource.Enabled == "true" {
		if name := mapping.findDerivedDifference(expectedSource, storedSource); name != "" {
			return "field " + name
		}
		return ""
	}
	expected, stored := storedDocument{Source: expectedSource}.parseFields(), storedDocument{Source: storedSource}.parseFields()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(expected)), slices.Sorted(maps.Keys(stored))) {
		if !mapping.Source.excludesField(name) && !mapping.isSameValue(name, canonicalizeValue(expected[name]), canonicalizeValue(stored[name])) {
			return "field " + name
		}
	}
	return ""
}

// isSameValue compares canonical values, and tolerates the k-NN plugin's changes to a vector at any depth.
func (m *indexMapping) isSameValue(path string, expected, stored jsontext.Value) bool {
	field := m.findField(path)
	switch kind := expected.Kind(); {
	case bytes.Equal(expected, stored):
		return true
	case field != nil && field.Type == vectorType:
		return field.isSameVector(expected, stored)
	case path == "embedding":
		return (&fieldMapping{}).isSameVector(expected, stored)
	case field == nil || !field.isParsedObject() || kind != stored.Kind() || kind != '{' && kind != '[':
		return false
	}
	nextStored, stop := iter.Pull2(document.IterateChildren(path, stored))
	defer stop()
	for childPath, child := range document.IterateChildren(path, expected) {
		if storedPath, storedChild, _ := nextStored(); storedPath != childPath || !m.isSameValue(childPath, child, storedChild) {
			return false
		}
	}
	_, _, hasMore := nextStored()
	return !hasMore
}

const vectorType = "knn_vector"

// isSameVector compares as float32. The k-NN plugin rebuilds _source from the vector that it
// indexed, which it may have normalized for cosine similarity or narrowed to half_float.
func (f *fieldMapping) isSameVector(expectedText, storedText jsontext.Value) bool {
	expectedBytes, expectedErr := document.ParseVector(expectedText)
	storedBytes, storedErr := document.ParseVector(storedText)
	if expectedErr != nil || storedErr != nil {
		return bytes.Equal(expectedText, storedText)
	}
	expected, stored := document.DecodeVector(expectedBytes), document.DecodeVector(storedBytes)
	isNear := func(scale, relative, absolute float64) bool {
		if f.DataType == "half_float" {
			relative, absolute = relative+0x1p-10, 0x1p-24
		}
		return slices.EqualFunc(expected, stored, func(a, b float32) bool {
			return math.Abs(float64(a)*scale-float64(b)) <= relative*math.Abs(float64(a)*scale)+absolute
		})
	}
	var squaredLength float64
	for _, x := range expected {
		squaredLength += float64(x) * float64(x)
	}
	// A trained model's space type is not in the mapping.
	mayNormalize := f.SpaceType == "cosinesimil" || f.Method.SpaceType == "cosinesimil" || f.ModelID != ""
	return isNear(1, 0, 0) || mayNormalize && isNear(1/math.Sqrt(squaredLength), 1e-5+float64(len(expected))*0x1p-25, 1e-37)
}

// canonicalizeValue returns the same text for values that differ only in whitespace, escapes, member
// order or number notation. An integer keeps every digit.
func canonicalizeValue(value jsontext.Value) jsontext.Value {
	value = value.Clone()
	_ = value.Canonicalize(lenientOptions, jsontext.CanonicalizeRawInts(false)) // on failure the original text is compared
	return value
}

// sourceFilter is a mapping's _source.
type sourceFilter struct {
	Enabled  *bool    `json:"enabled"`
	Includes []string `json:"includes"`
	Excludes []string `json:"excludes"`
}

// excludesField reports whether a field, or a part of it, cannot be read back.
func (f *sourceFilter) excludesField(field string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, field)
		return matched
	}
	matchesPart := func(pattern string) bool {
		top, _, _ := strings.Cut(pattern, ".")
		return matches(pattern) || top != "*" && matches(top)
	}
	return f.Enabled != nil && !*f.Enabled || slices.ContainsFunc(f.Excludes, matchesPart) ||
		len(f.Includes) > 0 && !slices.ContainsFunc(f.Includes, matches)
}
