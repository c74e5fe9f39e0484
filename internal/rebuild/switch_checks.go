package rebuild

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"indexrelay/internal/apperror"
	"indexrelay/internal/backoff"
	"indexrelay/internal/humanize"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
	"indexrelay/workers"
)

// checkSwitch checks the preconditions of a switch, waits for the standby to catch up again, and returns its
// number of dead rows.
func checkSwitch(ctx context.Context, service target.Service, live, standby registry.Sink, options SwitchOptions) (deadCount int64, err error) {
	if live.Paused {
		return 0, apperror.NewPreconditionError("sink %q is paused, and a switch would expose the paused changes to readers; run `indexrelay resume %[1]s`", live.Name)
	}
	if !options.AcceptUnknown {
		if err := checkUnknownItems(ctx, service, live); err != nil {
			return 0, err
		}
	}
	backlog, err := service.WaitForBacklog(ctx, standby.Name, "filling", target.NoTimeout)
	if err != nil {
		return 0, err
	} else if backlog.Dead > 0 && !options.AcceptDead {
		return 0, apperror.NewPreconditionError("%s would be missing or stale in %q, because of dead rows. `indexrelay status` shows the causes; when they are fixed, run `indexrelay sink switch %s`, or add --accept-dead",
			humanize.FormatQuantity(backlog.Dead, "product"), standby.Concrete, live.Name)
	}
	// A claim from before the rebuild writes through the alias, and must end before the alias moves.
	for !standby.Retired && backoff.Sleep(ctx, 0) {
		if isLeased, err := report.HasLeaseBefore(ctx, service.DB, live.Name, backlog.ReadAt); err != nil || !isLeased {
			return backlog.Dead, err
		}
		backoff.Sleep(ctx, target.MinPollInterval)
	}
	return backlog.Dead, ctx.Err()
}

// checkUnknownItems fails if the live target has items that are not in Postgres, which the standby would lack.
func checkUnknownItems(ctx context.Context, service target.Service, live registry.Sink) error {
	liveSink, err := service.OpenSpec(live.SinkSpec, target.AsRebuilder)
	if err != nil {
		return err
	}
	if identity, err := target.ReadTargetID(ctx, liveSink); err != nil || identity == "" {
		return err
	}
	progress := service.StartProgress("checking " + live.Concrete)
	defer progress.Clear()
	var unknown target.Sample
	var scannedCount atomic.Int64
	err = target.ProcessPages(ctx, liveSink.ScanEntries, func(ctx context.Context, entries []workers.Entry) error {
		known, _, err := service.FindKnownEntries(ctx, entries)
		for i := range known {
			if !known[i] {
				unknown.Add(target.Example{ID: entries[i].Key}, 3)
			}
		}
		progress.Set(scannedCount.Add(int64(len(entries))), 0)
		return err
	})
	if err != nil || unknown.Count == 0 {
		return err
	}
	var names []string
	for _, example := range unknown.Examples {
		names = append(names, fmt.Sprintf("%q", example.ID))
	}
	return apperror.NewPreconditionError("%q holds %s unknown to indexrelay, such as %s, which would disappear from search. Load them with `indexrelay import --from-sinks` and run `indexrelay sink switch %s`, or add --accept-unknown",
		live.Concrete, humanize.FormatQuantity(unknown.Count, "product"), strings.Join(names, ", "), live.Name)
}
