package opensearch

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"

	"indexrelay/document"
)

// upgradeMapping corrects the copied mapping of an index whose defaults mapped every integer to
// double. A double field becomes an integer field if it is named like an identifier, or if the
// old index has an integer in it beyond 2^53. Any other mapping is left as it is.
func (s *Sink) upgradeMapping(ctx context.Context, oldIndex string, mappings jsonObject, templates []jsonObject) error {
	findTemplate := func(templates []jsonObject, name string) int {
		return slices.IndexFunc(templates, func(template jsonObject) bool { return template[name] != nil })
	}
	templateIndex := findTemplate(templates, integerTemplate)
	if templateIndex < 0 || findTemplate(templates, identifierTemplate) >= 0 {
		return nil
	}
	defaults, _ := parseMappingParts(loadDefaults().Mappings)
	mappings["dynamic_templates"] = encodeJSON(slices.Insert(templates, templateIndex, defaults.Templates[findTemplate(defaults.Templates, identifierTemplate)]))

	var mapping indexMapping
	if err := json.Unmarshal(encodeJSON(mappings), &mapping, lenientOptions); err != nil {
		return err
	}
	s.refreshIfAllowed(ctx)
	for _, path := range listDoubleFields("", &mapping.fieldMapping) {
		fieldType, err := s.sampleLargeIntegerType(ctx, oldIndex, path)
		if err != nil {
			return err
		}
		if mapping.findTemplateName(path, "long") == identifierTemplate {
			fieldType = selectPreferredType(fieldType, "long")
		}
		if fieldType != "" {
			document.MergeFields(mappings, parseObject(mapping.buildPatch(path, fieldType)))
		}
	}
	return nil
}

func listDoubleFields(prefix string, parent *fieldMapping) (paths []string) {
	for name, field := range parent.Properties {
		if field.Type == "double" {
			paths = append(paths, prefix+name)
		}
		paths = append(paths, listDoubleFields(prefix+name+".", field)...)
	}
	return paths
}

// sampleLargeIntegerType returns the type for the largest integers that a double field holds, or "".
func (s *Sink) sampleLargeIntegerType(ctx context.Context, index, path string) (string, error) {
	query := fmt.Sprintf(`{"size":20,"_source":[%[1]s],"sort":{%[1]s:"desc"},"query":{"bool":{"should":[{"range":{%[1]s:{"gte":%[2]d}}},{"range":{%[1]s:{"lte":-%[2]d}}}]}}}`,
		encodeJSON(path), int64(1<<53))
	var page scrollReply
	if err := s.queryDocuments(ctx, "/"+index+"/_search?allow_partial_search_results=false", jsontext.Value(query), &page); err != nil {
		return "", err
	}
	// Against an empty mapping, the check reports the type that a new field would get.
	check := numberCheck{mapping: &indexMapping{}, largeIntegers: map[string]string{}}
	for _, hit := range page.Hits.Hits {
		for name, value := range hit.parseFields() {
			check.checkValue(0, name, value)
		}
	}
	return check.largeIntegers[path], nil
}
