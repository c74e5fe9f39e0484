package target

import (
	"context"

	"indexrelay/internal/apperror"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// These functions select the capability that a job needs from a sink.
var (
	AsInspector = func(c workers.Capabilities) workers.Inspector { return c.Inspector }
	AsRebuilder = func(c workers.Capabilities) workers.Rebuilder { return c.Rebuilder }
	AsExporter  = func(c workers.Capabilities) workers.Exporter { return c.Exporter }
)

// ReadConfiguredSpec returns the spec that the settings define for kind, with the given sink name.
func (s Service) ReadConfiguredSpec(kind, name string) (registry.SinkSpec, error) {
	sink, err := s.OpenSink(kind)
	if err != nil {
		return registry.SinkSpec{}, err
	}
	spec := sink.Spec()
	spec.Name = name
	return spec, nil
}

// OpenSpec returns the selected capability of the sink for spec, or a *ConfigError if its kind lacks it.
func (s Service) OpenSpec[Capability workers.Inspector](spec registry.SinkSpec, selectCapability func(workers.Capabilities) Capability) (sink Capability, err error) {
	server, err := s.OpenSink(spec.Kind)
	if err != nil {
		return sink, err
	}
	if inspector := server.Capabilities().Inspector; inspector != nil {
		sink = selectCapability(inspector.OpenTarget(spec).Capabilities())
	}
	if workers.Inspector(sink) == nil {
		return sink, apperror.NewConfigError("sink %q is of kind %s, which does not support this command", spec.Name, spec.Kind)
	}
	return sink, nil
}

// OpenRegistered is OpenSpec for a registered sink. It returns a *PreconditionError unless the target on the
// server has stored.Identity.
func (s Service) OpenRegistered[Capability workers.Inspector](ctx context.Context, stored registry.Sink, selectCapability func(workers.Capabilities) Capability) (sink Capability, err error) {
	if sink, err = s.OpenSpec(stored.SinkSpec, selectCapability); err != nil {
		return sink, err
	}
	identity, err := ReadTargetID(ctx, sink)
	switch {
	case err != nil:
		return sink, err
	case stored.Identity == "":
		return sink, apperror.NewPreconditionError("no worker of sink %q has reached its target yet; `indexrelay status` shows the cause", stored.Name)
	case identity == "":
		return sink, apperror.NewPreconditionError("target %q of sink %q is not on the server that these settings specify; if it was deleted, `indexrelay status` shows the next step",
			stored.Destination(), stored.Name)
	case stored.FormatIdentity(identity) != stored.Identity:
		return sink, apperror.NewPreconditionError("%q on this server is not the target that sink %q was written to; use its workers' settings, or if it was replaced, let a worker refill it",
			stored.Destination(), stored.Name)
	}
	return sink, nil
}

// ReadTargetID calls sink.ReadTargetID with workers.ReadTimeout.
func ReadTargetID(ctx context.Context, sink workers.Sink) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	return sink.ReadTargetID(ctx)
}
