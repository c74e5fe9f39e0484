package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SinkSpec describes a sink's target and fields. All workers of a sink must agree on it.
type SinkSpec struct {
	Name string
	Kind string
	// Target is the index, collection or alias.
	Target string
	// Fields are the sorted event fields that are written to the sink.
	Fields  []string
	Options Options
	// Concrete is the index or collection to write to instead of Target. A sink and its standby
	// have one, so that no write depends on where the alias points.
	Concrete string
}

// Options holds the settings that only one kind of sink has, by name. It is stored as a JSON object.
// An option that has its default value is absent.
type Options map[string]string

// With returns a copy in which the option name is set to value. An empty value removes it.
func (o Options) With(name, value string) Options {
	changed := Options{}
	maps.Copy(changed, o)
	if changed[name] = value; value == "" {
		delete(changed, name)
	}
	return changed
}

// ListNames returns the options' names in sorted order.
func (o Options) ListNames() []string { return slices.Sorted(maps.Keys(o)) }

// Destination returns the index, collection or alias that is written to.
func (s SinkSpec) Destination() string { return cmp.Or(s.Concrete, s.Target) }

// Equal reports whether two specs come from the same settings.
func (s SinkSpec) Equal(other SinkSpec) bool {
	return s.Kind == other.Kind && s.Target == other.Target && slices.Equal(s.Fields, other.Fields) && maps.Equal(s.Options, other.Options)
}

// Describe returns the settings in a form for error messages.
func (s SinkSpec) Describe() string {
	text := fmt.Sprintf("%s %q with fields [%s]", s.Kind, s.Target, strings.Join(s.Fields, ","))
	for _, name := range s.Options.ListNames() {
		text += fmt.Sprintf(", %s %q", strings.ReplaceAll(name, "_", " "), s.Options[name])
	}
	return text
}

// FormatIdentity returns the value of relay.sinks.identity for a target id. It includes the concrete
// name, so a worker that still writes through the alias gets no rows once there is a standby.
func (s SinkSpec) FormatIdentity(targetID string) string {
	if s.Concrete == "" {
		return targetID
	}
	return s.Concrete + "/" + targetID
}

// formatSettings returns an entry of relay.sinks.known_settings, which is a stored format.
func (s SinkSpec) formatSettings() string {
	text := fmt.Sprintf("%s %q %q", s.Kind, s.Target, s.Fields)
	for _, name := range s.Options.ListNames() {
		text += fmt.Sprintf(" %s=%q", name, s.Options[name])
	}
	return text
}
