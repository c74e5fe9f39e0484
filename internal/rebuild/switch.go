package rebuild

import (
	"context"

	"indexrelay/internal/apperror"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
)

// SwitchOptions are the options of SwitchSink and RebuildSink.
type SwitchOptions struct {
	// To is the concrete target that the alias should point to; by default the standby's.
	To string
	// NoSwitch stops once the standby has caught up.
	NoSwitch bool
	// AcceptDead switches although the standby has dead rows.
	AcceptDead bool
	// AcceptUnknown switches although the live target has items that are not in Postgres.
	AcceptUnknown bool
}

// SwitchResult describes the targets of a sink and its standby after a rebuild or a switch.
type SwitchResult struct {
	Sink  string `json:"sink"`
	Alias string `json:"alias"`
	// Switched means that this call moved the alias.
	Switched bool   `json:"switched"`
	Live     Target `json:"live"`
	Standby  Target `json:"standby"`
	// Dead counts the dead rows of the target that was waited for.
	Dead int64 `json:"dead"`
}

// Target describes an index or collection and its fields.
type Target struct {
	Name   string   `json:"name"`
	Fields []string `json:"fields"`
	// Options are members of the same JSON object.
	Options registry.Options `json:",embed"`
}

func newTarget(sink registry.Sink) Target {
	return Target{Name: sink.Concrete, Fields: sink.Fields, Options: sink.Options}
}

// SwitchSink waits for a sink's standby to catch up, then moves the alias to it. The two sinks swap targets, so
// both targets are still written to and a second call switches back.
func SwitchSink(ctx context.Context, service target.Service, name string, options SwitchOptions) (*SwitchResult, error) {
	pair, err := registry.GetPair(ctx, service.DB, name)
	if err != nil {
		return nil, err
	} else if pair.Standby == nil {
		return nil, apperror.NewConfigError("sink %q has no standby to switch to; `indexrelay rebuild %[1]s` creates one", pair.Live.Name)
	}
	live, standby := pair.Live, *pair.Standby
	result := &SwitchResult{Sink: live.Name, Alias: live.Target, Live: newTarget(live), Standby: newTarget(standby)}
	if options.To == live.Concrete {
		return result, moveAlias(ctx, service, pair, live)
	} else if options.To != "" && options.To != standby.Concrete {
		return nil, apperror.NewConfigError("sink %q writes to %q and %q, not %q", live.Name, live.Concrete, standby.Concrete, options.To)
	}
	sink, err := service.OpenRegistered(ctx, standby, target.AsRebuilder)
	if err != nil {
		return nil, err
	}
	err = service.WithDispatcher(ctx, standby, sink, func(ctx context.Context) error {
		backlog, err := service.WaitForBacklog(ctx, standby.Name, "filling", target.NoTimeout)
		if result.Dead = backlog.Dead; err != nil || options.NoSwitch {
			return err
		}
		if result.Dead, err = checkSwitch(ctx, service, live, standby, options); err != nil {
			return err
		}
		return moveAlias(ctx, service, pair, standby)
	})
	if err != nil {
		return nil, err
	}
	if result.Switched = !options.NoSwitch; result.Switched {
		result.Live, result.Standby = result.Standby, result.Live
	}
	return result, nil
}
