package rebuild

import (
	"context"

	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// TakeOverResult is the result of TakeOverSink.
type TakeOverResult struct {
	Sink   string `json:"sink"`
	Target string `json:"target"`
	// FormerOwners is empty if the target had no other owner.
	FormerOwners []string `json:"former_owners"`
	// DatabaseBehind means that nothing is written until a replay and `resume`.
	DatabaseBehind bool `json:"database_behind"`
}

// TakeOverSink makes a sink the owner of its target, and of its standby's.
func TakeOverSink(ctx context.Context, service target.Service, name string) (result TakeOverResult, err error) {
	ctx, cancel := context.WithTimeout(ctx, workers.ReadTimeout)
	defer cancel()
	err = registry.WithSinkLock(ctx, service.DB, name, func(pair registry.Pair) error {
		result = TakeOverResult{Sink: pair.Live.Name, Target: pair.Live.Target, FormerOwners: []string{}}
		for _, stored := range pair.List() {
			sink, err := service.OpenSpec(stored.SinkSpec, target.AsInspector)
			if err != nil {
				return err
			}
			formerMarks, err := service.NewCommandTarget(stored, sink).TakeOver(ctx)
			if err != nil {
				return err
			}
			for _, mark := range formerMarks {
				if stored.Name == pair.Live.Name {
					result.FormerOwners = append(result.FormerOwners, mark.String())
				}
			}
		}
		return nil
	})
	if err != nil {
		return result, err
	}
	installation, err := registry.ReadInstallation(ctx, service.DB)
	result.DatabaseBehind = installation.Behind
	return result, err
}
