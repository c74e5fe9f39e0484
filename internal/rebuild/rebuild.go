// Package rebuild fills a standby target, switches a sink's alias to it, and removes or takes over sinks.
package rebuild

import (
	"context"
	"errors"

	"indexrelay/internal/apperror"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// RebuildSink creates a standby with spec, or resumes an existing one with that spec, and fills it. It then
// switches to the standby unless options.NoSwitch is set.
func RebuildSink(ctx context.Context, service target.Service, spec registry.SinkSpec, options SwitchOptions) (*SwitchResult, error) {
	alias, err := service.OpenSpec(spec, target.AsRebuilder)
	if err != nil {
		return nil, err
	}
	matchesSpec := func(sink registry.Sink) bool { return sink.Equal(spec) && sink.Definition == alias.Definition() }
	err = registry.WithSinkLock(ctx, service.DB, spec.Name, func(pair registry.Pair) error {
		switch standby := pair.Standby; {
		case standby == nil:
			options.To, err = createStandby(ctx, service, pair.Live, spec, alias)
			return err
		case !standby.Retired && matchesSpec(*standby):
			options.To = standby.Concrete
		case standby.Retired && matchesSpec(pair.Live):
			options.To = pair.Live.Concrete
		case standby.Retired:
			return apperror.NewConfigError("sink %q still writes to %q from its last switch; switch back to it with `indexrelay sink switch %[1]s`, or remove it with `indexrelay sink remove %[3]s`",
				spec.Name, standby.Concrete, standby.Name)
		default:
			return apperror.NewConfigError("sink %q is being rebuilt into %q with other settings; use the same settings to resume, or start again after `indexrelay sink remove %s`",
				spec.Name, standby.Concrete, standby.Name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return SwitchSink(ctx, service, spec.Name, options)
}

// createStandby creates the new target before registering it, so settings that the server rejects change nothing.
func createStandby(ctx context.Context, service target.Service, live registry.Sink, spec registry.SinkSpec, alias workers.Rebuilder) (concrete string, err error) {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	if sink, err := service.OpenRegistered(ctx, live, target.AsRebuilder); err != nil {
		return "", err
	} else if err := checkRebuildable(ctx, service, live, sink); err != nil {
		return "", err
	}
	previous := live
	previous.Target = spec.Target
	if previous.Concrete, err = alias.ResolveAlias(ctx); err != nil {
		return "", err
	}
	previous.Identity = previous.FormatIdentity(live.Identity)
	if _, err := service.OpenRegistered(ctx, previous, target.AsRebuilder); errors.As(err, new(*apperror.PreconditionError)) {
		return "", apperror.NewConfigError("sink %q writes to %q, and %q is not an alias of that target; a rebuild keeps the name that readers use", live.Name, live.Target, spec.Target)
	} else if err != nil {
		return "", err
	}
	if previous.Concrete == spec.Target {
		name := spec.Target + "_live"
		return "", apperror.NewConfigError("%q is not an alias, so it cannot be switched. Create one with `%s`, move the readers to %q, and run this again with %[3]q as the index or collection name",
			spec.Target, alias.FormatAliasRequest(name), name)
	}

	standby := registry.Sink{SinkSpec: spec, Definition: alias.Definition()}
	standbySink, err := chooseConcreteName(ctx, service, &standby.SinkSpec, previous.Concrete)
	if err != nil {
		return "", err
	}
	if err := alias.CreateTarget(ctx, standby.Concrete, previous.SinkSpec); err != nil {
		return "", err
	}
	identity, err := standbySink.ReadTargetID(ctx)
	if err != nil {
		return "", err
	}
	standby.Identity = standby.FormatIdentity(identity)
	return standby.Concrete, registry.AddStandby(ctx, service.DB, live, previous.Concrete, standby)
}

var errHasItems = errors.New("the target has items")

// chooseConcreteName sets spec.Concrete to the first numbered name after previous that has no items. An empty
// target with that name was left by a killed rebuild, and is dropped.
func chooseConcreteName(ctx context.Context, service target.Service, spec *registry.SinkSpec, previous string) (workers.Rebuilder, error) {
	for n := workers.ParseConcreteNumber(spec.Target, previous) + 1; ; n++ {
		spec.Concrete = workers.FormatConcreteName(spec.Target, n)
		candidate, err := service.OpenSpec(*spec, target.AsRebuilder)
		if err != nil {
			return nil, err
		}
		if resolved, err := candidate.ResolveAlias(ctx); err != nil || resolved == "" {
			return candidate, err
		} else if resolved != spec.Concrete {
			continue
		}
		err = candidate.ScanEntries(ctx, func(entries []workers.Entry) error {
			if len(entries) > 0 {
				return errHasItems
			}
			return nil
		})
		if err == nil {
			return candidate, candidate.DropTarget(ctx, spec.Concrete)
		} else if !errors.Is(err, errHasItems) {
			return nil, err
		}
	}
}

// checkRebuildable checks the preconditions of a rebuild before anything is created.
func checkRebuildable(ctx context.Context, service target.Service, live registry.Sink, sink workers.Sink) error {
	switch info, err := service.InspectTarget(ctx, live, sink); {
	case err != nil:
		return err
	case info.Shared:
		return target.NewSharedTargetError(live.Target, "rebuild it. Add a second sink to every database with SINK_NAME, and move the alias manually")
	case info.ScopedKey:
		return apperror.NewConfigError("the workers of sink %q have a key that is scoped to collections, and could not write to the new one. Restart them with a key that has manage access, and keep it until the standby is removed",
			live.Name)
	}
	return service.AuthorizeWrite(ctx, live, sink)
}
