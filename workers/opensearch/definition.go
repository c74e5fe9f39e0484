package opensearch

import (
	"bytes"
	_ "embed"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"indexrelay/document"
)

//go:embed index.json
var defaultDefinitionText []byte

// ownerKeyPrefix starts the _meta keys that name an index's owners. A new index starts without them.
const ownerKeyPrefix = "relay_owner_"

// jsonObject keeps every member of a user's object, including those that indexrelay does not know.
type jsonObject map[string]jsontext.Value

// indexDefinition is the body of a request that creates an index.
type indexDefinition struct {
	Settings jsonObject             `json:"settings,omitempty"`
	Mappings jsonObject             `json:"mappings,omitempty"`
	Aliases  map[string]aliasAction `json:"aliases,omitempty"`
}

// loadDefaults returns a new copy of index.json.
func loadDefaults() (defaults indexDefinition) {
	_ = json.Unmarshal(defaultDefinitionText, &defaults) // it is embedded, and every test parses it
	return defaults
}

// mappingFileOptions accept the files that earlier releases accepted, such as one with "Settings".
var mappingFileOptions = json.JoinOptions(lenientOptions, json.MatchCaseInsensitiveNames(true))

// parseMappingFile returns the file merged over the defaults, and the value of Sink.Definition.
func parseMappingFile(text []byte) (definition indexDefinition, fingerprint string, err error) {
	// Postgres stores the hash of this form, so it must not change.
	var hashed struct {
		Settings jsontext.Value      `json:"settings,omitzero"`
		Mappings jsontext.Value      `json:"mappings,omitzero"`
		Aliases  map[string]struct{} `json:"aliases,omitempty"`
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if err := json.Unmarshal(text, &definition, mappingFileOptions); err != nil {
		return definition, "", err
	} else if definition.Mappings == nil && definition.Settings == nil && definition.Aliases == nil {
		return definition, "", errors.New(`expected an object with "mappings", "settings" or "aliases", as for creating an index`)
	}
	_ = json.Unmarshal(text, &hashed, mappingFileOptions) // it accepts whatever definition does
	definition, err = mergeOverDefaults(definition)
	return definition, fmt.Sprintf("mapping file %016x", xxh3.Hash(encodeJSON(hashed))), err
}

func mergeOverDefaults(file indexDefinition) (indexDefinition, error) {
	defaults := loadDefaults()
	merged := indexDefinition{Settings: flattenSettings(defaults.Settings), Mappings: maps.Clone(defaults.Mappings), Aliases: file.Aliases}
	fileSettings := flattenSettings(file.Settings)
	maps.DeleteFunc(merged.Settings, func(name string, _ jsontext.Value) bool { return fileSettings[name] != nil })
	if fileSettings["index.number_of_replicas"] != nil {
		delete(merged.Settings, "index.auto_expand_replicas") // it would override the file's count
	}
	maps.Copy(merged.Settings, file.Settings)

	base, _ := parseMappingParts(defaults.Mappings)
	parts, err := parseMappingParts(file.Mappings)
	if err != nil {
		return merged, err
	}
	if getScalarText(fileSettings["index.derived_source.enabled"]) == "true" {
		base.Properties["tags"] = jsontext.Value(`{"type":"keyword"}`) // derived source rejects ignore_above
	}
	// A field's parameters depend on its type, so the file replaces a default field as a whole.
	for name := range parts.Properties {
		topLevelName, _, _ := strings.Cut(name, ".")
		delete(base.Properties, topLevelName)
	}
	maps.Copy(base.Properties, parts.Properties)
	// The first template that matches applies, so the file's come first.
	for _, template := range base.Templates {
		if !slices.ContainsFunc(parts.Templates, func(other jsonObject) bool { return haveSameKeys(template, other) }) {
			parts.Templates = append(parts.Templates, template)
		}
	}
	maps.Copy(merged.Mappings, file.Mappings)
	merged.Mappings["properties"], merged.Mappings["dynamic_templates"] = encodeJSON(base.Properties), encodeJSON(parts.Templates)

	delete(parts.Meta, declaredAliasesKey)
	if len(file.Aliases) > 0 {
		parts.Meta[declaredAliasesKey] = encodeJSON(file.Aliases)
	}
	merged.setMeta(parts.Meta)
	return merged, nil
}

// mappingParts are the members of "mappings" that indexrelay edits.
type mappingParts struct {
	Properties jsonObject   `json:"properties"`
	Templates  []jsonObject `json:"dynamic_templates"`
	Meta       jsonObject   `json:"_meta"`
}

func parseMappingParts(mappings jsonObject) (parts mappingParts, err error) {
	if err = json.Unmarshal(encodeJSON(mappings), &parts, lenientOptions); parts.Meta == nil {
		parts.Meta = jsonObject{}
	}
	return parts, err
}

// setMeta sets the mapping's _meta, without ownership keys.
func (d indexDefinition) setMeta(meta jsonObject) {
	maps.DeleteFunc(meta, func(key string, _ jsontext.Value) bool { return strings.HasPrefix(key, ownerKeyPrefix) })
	if d.Mappings["_meta"] = encodeJSON(meta); len(meta) == 0 {
		delete(d.Mappings, "_meta")
	}
}

// flattenSettings returns each setting under its full dotted name, however it is nested or prefixed.
func flattenSettings(settings jsonObject) jsonObject {
	flat := jsonObject{}
	var addSetting func(name string, value jsontext.Value)
	addSetting = func(name string, value jsontext.Value) {
		if value.Kind() != '{' {
			flat["index."+strings.TrimPrefix(name, "index.")] = value
			return
		}
		for childName, child := range document.IterateChildren(name, value) {
			addSetting(childName, child)
		}
	}
	for name, value := range settings {
		addSetting(name, value)
	}
	return flat
}

// parseObject returns no members for a value that is not an object.
func parseObject(text jsontext.Value) (object jsonObject) {
	_ = json.Unmarshal(text, &object, lenientOptions)
	return object
}

func haveSameKeys(first, second jsonObject) bool {
	return maps.EqualFunc(first, second, func(_, _ jsontext.Value) bool { return true })
}

// encodingOptions reproduce the output of encoding/json v1, whose hash sinks.definition stores.
var encodingOptions = json.JoinOptions(lenientOptions, json.Deterministic(true),
	jsontext.PreserveRawStrings(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))

// encodeJSON is for values that were parsed from JSON, which cannot fail to encode.
func encodeJSON[Value any](value Value) jsontext.Value {
	text, _ := json.Marshal(value, encodingOptions)
	return text
}
