package admin

import (
	"context"

	"indexrelay/internal/postgres"
	"indexrelay/outbox/registry"
)

// PauseResult is the state of one sink after SetPaused or Resume.
type PauseResult struct {
	Sink    string `json:"sink"`
	Paused  bool   `json:"paused"`
	Changed bool   `json:"changed"`
	// DatabaseBehind means that the sink gets no writes even if it is not paused.
	DatabaseBehind bool `json:"database_behind,omitempty"`
}

// PauseResults is the result of SetPaused and Resume.
type PauseResults []PauseResult

// SetPaused pauses or resumes the named sinks, or all sinks if names is empty. If a name is unknown, it changes
// nothing.
func SetPaused(ctx context.Context, db *postgres.DB, paused bool, names ...string) (PauseResults, error) {
	sinks, err := resolveSinkNames(ctx, db, names...)
	if err != nil {
		return nil, err
	}
	installation, err := registry.ReadInstallation(ctx, db)
	if err != nil {
		return nil, err
	}
	var result PauseResults
	for _, sink := range sinks {
		changed, err := registry.SetPaused(ctx, db, sink, paused)
		if err != nil {
			return result, err
		}
		result = append(result, PauseResult{Sink: sink, Paused: paused, Changed: changed, DatabaseBehind: installation.Behind})
	}
	return result, nil
}

// Resume resumes the named sinks. If they are all of the sinks, it also records that the replay into a database
// that is behind is complete.
func Resume(ctx context.Context, db *postgres.DB, names ...string) (PauseResults, error) {
	result, err := SetPaused(ctx, db, false, names...)
	if err != nil {
		return result, err
	}
	if all, err := registry.ListSinkNames(ctx, db); err != nil || len(result) < len(all) {
		return result, err
	}
	wasBehind, err := registry.AcknowledgeLoss(ctx, db)
	for i := range result {
		result[i].Changed, result[i].DatabaseBehind = result[i].Changed || wasBehind, false
	}
	return result, err
}
