package qdrant

import "indexrelay/outbox/registry"

// These are the keys of the sink's registry.Options, a stored format.
const (
	vectorNameOption  = "vector_name"
	vectorFieldOption = "vector_field"
)

func newOptions(config Config) registry.Options {
	options := registry.Options{}.With(vectorNameOption, config.VectorName)
	if config.VectorField != "embedding" {
		options = options.With(vectorFieldOption, config.VectorField)
	}
	return options
}

// getVectorName returns the named vector to write, or "" for the unnamed one.
func getVectorName(spec registry.SinkSpec) string { return spec.Options[vectorNameOption] }

// getVectorField returns the event field that holds the vector, or "" for the embedding.
func getVectorField(spec registry.SinkSpec) string { return spec.Options[vectorFieldOption] }
