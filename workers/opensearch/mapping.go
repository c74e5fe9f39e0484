package opensearch

import (
	"cmp"
	"encoding/json/jsontext"
	"path"
	"regexp"
	"strings"
)

// Names of the dynamic templates in index.json. Existing indices store them.
const (
	identifierTemplate = "relay_identifiers_are_long"
	integerTemplate    = "a_whole_price_may_later_have_cents"
)

// indexMapping is an index's mapping as OpenSearch reports it.
type indexMapping struct {
	fieldMapping
	Source    sourceFilter                 `json:"_source"`
	Templates []map[string]dynamicTemplate `json:"dynamic_templates"`
}

// fieldMapping has the mapping parameters that determine how a value is indexed.
type fieldMapping struct {
	Type          string                   `json:"type"`
	Properties    map[string]*fieldMapping `json:"properties"`
	Dynamic       string                   `json:"dynamic"`
	Enabled       *bool                    `json:"enabled"`
	Coerce        *bool                    `json:"coerce"`
	Format        string                   `json:"format"`
	CopyTo        []string                 `json:"copy_to"`
	ScalingFactor float64                  `json:"scaling_factor"`
	NullValue     jsontext.Value           `json:"null_value"`

	// Parameters of a knn_vector.
	DataType  string `json:"data_type"`
	ModelID   string `json:"model_id"`
	SpaceType string `json:"space_type"`
	Method    struct {
		SpaceType string `json:"space_type"`
	} `json:"method"`
}

// isParsedObject reports whether the field's members are fields of their own.
func (f *fieldMapping) isParsedObject() bool {
	return (f.Type == "" || f.Type == "object" || f.Type == "nested") && (f.Enabled == nil || *f.Enabled)
}

// unindexedField represents a field that is unmapped, and that a write does not add to the mapping.
var unindexedField = &fieldMapping{Enabled: new(false)}

// findField returns the field that receives the value at fieldPath, or nil if a write would map it dynamically.
func (m *indexMapping) findField(fieldPath string) *fieldMapping {
	field, dynamic := &m.fieldMapping, ""
	for field.isParsedObject() && fieldPath != "" {
		dynamic = cmp.Or(field.Dynamic, dynamic)
		child, rest := field.Properties[fieldPath], ""
		if child == nil {
			var name string
			name, rest, _ = strings.Cut(fieldPath, ".")
			child = field.Properties[name]
		}
		if child == nil && (dynamic == "false" || dynamic == "strict") {
			return unindexedField
		} else if child == nil {
			return nil
		}
		field, fieldPath = child, rest
	}
	return field
}

type dynamicTemplate struct {
	Match            string `json:"match"`
	PathMatch        string `json:"path_match"`
	MatchPattern     string `json:"match_pattern"`
	MatchMappingType string `json:"match_mapping_type"`
}

// mayMatch ignores unmatch and path_unmatch, and treats a pattern that it cannot parse as a match.
func (t dynamicTemplate) mayMatch(fieldPath, valueType string) bool {
	matches := func(pattern, text string) bool {
		matched, err := path.Match(pattern, strings.ReplaceAll(text, "/", "_"))
		if t.MatchPattern == "regex" {
			matched, err = regexp.MatchString("^(?:"+pattern+")$", text)
		}
		return pattern == "" || matched || err != nil
	}
	return matches(t.Match, fieldPath[strings.LastIndex(fieldPath, ".")+1:]) && matches(t.PathMatch, fieldPath) &&
		(t.MatchMappingType == "" || t.MatchMappingType == "*" || t.MatchMappingType == valueType)
}

// findTemplateName returns the first dynamic template that may apply to a new field, or "".
func (m *indexMapping) findTemplateName(fieldPath, valueType string) string {
	for _, entry := range m.Templates {
		for name, template := range entry {
			if template.mayMatch(fieldPath, valueType) {
				return name
			}
		}
	}
	return ""
}

// usesDefaultTemplates reports whether only the templates of index.json decide how an integer at
// fieldPath and its unmapped ancestors are mapped.
func (m *indexMapping) usesDefaultTemplates(fieldPath string) bool {
	for i, character := range fieldPath {
		if character == '.' && m.findField(fieldPath[:i]) == nil && m.findTemplateName(fieldPath[:i], "object") != "" {
			return false
		}
	}
	name := m.findTemplateName(fieldPath, "long")
	return name == integerTemplate || name == identifierTemplate
}

// mappingPatch is a partial mapping that sets one field's type.
type mappingPatch struct {
	Type       string                  `json:"type,omitempty"`
	Properties map[string]mappingPatch `json:"properties,omitempty"`
}

// buildPatch repeats the types of the field's ancestors, as OpenSearch requires for a nested one.
func (m *indexMapping) buildPatch(fieldPath, fieldType string) []byte {
	patch := mappingPatch{Type: fieldType}
	for fieldPath != "" {
		dot := strings.LastIndex(fieldPath, ".")
		patch = mappingPatch{Properties: map[string]mappingPatch{fieldPath[dot+1:]: patch}}
		fieldPath = fieldPath[:max(dot, 0)]
		if parent := m.findField(fieldPath); parent != nil {
			patch.Type = parent.Type
		}
	}
	return encodeJSON(patch)
}
