// Package verify compares the sinks' contents with Postgres, and repairs the differences.
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"indexrelay/internal/apperror"
	"indexrelay/internal/target"
	"indexrelay/outbox/registry"
	"indexrelay/workers"
)

// Options are the options of CompareSinks.
type Options struct {
	Repair        bool
	RemoveUnknown bool
	// Rewind repairs a sink that is ahead of Postgres.
	Rewind bool
	// MaxExamples is the number of products to list per category.
	MaxExamples int
}

// CompareSinks compares the sinks' contents with Postgres, and repairs them if options.Repair is set. It returns a
// result for each sink that could be compared, together with the errors of the others.
func CompareSinks(ctx context.Context, service target.Service, sinks []registry.Sink, options Options) (results []SinkResult, err error) {
	// Read every target's metadata first: a loss that one of them shows applies to all sinks.
	var opened, verified []verifier
	for _, stored := range sinks {
		if v, sinkErr := newVerifier(ctx, service, stored, options); sinkErr != nil {
			err = errors.Join(err, fmt.Errorf("verify %s: %w", stored.Name, sinkErr))
		} else {
			opened = append(opened, v)
		}
	}
	installation, sinkErr := registry.ReadInstallation(ctx, service.DB)
	if sinkErr != nil {
		return nil, errors.Join(err, sinkErr)
	}
	for _, v := range opened {
		result := SinkResult{Sink: v.stored.Name, Target: v.stored.Destination(), DatabaseBehind: installation.Behind}
		if result.Findings, sinkErr = v.verifySink(ctx, installation.Behind); sinkErr != nil {
			err = errors.Join(err, fmt.Errorf("verify %s: %w", v.stored.Name, sinkErr))
		} else {
			verified, results = append(verified, v), append(results, result)
		}
	}
	if !options.Repair || len(results) == 0 {
		return results, err
	}
	i := slices.IndexFunc(results, func(r SinkResult) bool { return r.Ahead.Count > 0 })
	if (i >= 0 || installation.Behind) && !options.Rewind {
		return results, errors.Join(err, apperror.NewPreconditionError("sink %q is ahead of Postgres, as after a restore from backup, so a repair would rewind it and nothing was changed. Replay the broker and run `indexrelay resume` first, or add --rewind",
			results[max(i, 0)].Sink))
	}
	for i, v := range verified {
		if results[i].Repair, sinkErr = v.repairSink(ctx, results[i].Findings); sinkErr != nil {
			err = errors.Join(err, fmt.Errorf("repair %s: %w", v.stored.Name, sinkErr))
		} else {
			results[i].DatabaseBehind = false
		}
	}
	return results, err
}

// verifier compares one sink with Postgres.
type verifier struct {
	target.Service
	stored     registry.Sink
	sink       workers.Inspector
	options    Options
	targetInfo workers.TargetInfo
	// protection is the value that the last call of verifySink read.
	protection registry.Protection
}

func newVerifier(ctx context.Context, service target.Service, stored registry.Sink, options Options) (v verifier, err error) {
	v = verifier{Service: service, stored: stored, options: options}
	if v.sink, err = service.OpenRegistered(ctx, stored, target.AsInspector); err != nil {
		return v, err
	}
	switch v.targetInfo, err = service.InspectTarget(ctx, stored, v.sink); {
	case err != nil:
	case v.targetInfo.Conflict != nil && options.Repair:
		err = v.targetInfo.Conflict
	case v.targetInfo.Shared && options.RemoveUnknown:
		err = target.NewSharedTargetError(stored.Destination(), "determine which items are unknown. Omit --remove-unknown")
	}
	return v, err
}

// verifySink runs one pass. If no item is ahead or undecided after a replay, it ends the protection of the items.
func (v *verifier) verifySink(ctx context.Context, isBehind bool) (findings *Findings, err error) {
	if v.protection, err = registry.ReadProtection(ctx, v.DB, v.stored.Name); err != nil {
		return nil, err
	}
	pass := v.newPass()
	if findings, err = pass.run(ctx); err != nil || isBehind || findings.Ahead.Count > 0 || pass.hasUndecided.Load() {
		return findings, err
	}
	if v.protection.HasKnownLoss() {
		err = registry.AcceptItems(ctx, v.DB, v.getTargetKey(), v.protection.ResumedFence)
	}
	return findings, err
}

func (v verifier) getTargetKey() registry.TargetKey {
	return registry.TargetKey{Sink: v.stored.Name, ID: v.stored.TargetID()}
}

func (v verifier) newPass() *verificationPass {
	return &verificationPass{verifier: v, findings: &Findings{}}
}
