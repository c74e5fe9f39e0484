package admin

import (
	"fmt"
	"slices"

	"indexrelay/internal/humanize"
	"indexrelay/outbox"
	"indexrelay/outbox/report"
)

const forgottenOutcome = "set aside by forget"

// explainOutcome says why an event is current or not. An event first competes with the latest of its
// kind, versioned or not, and that one with the latest of the other kind.
func explainOutcome(history report.History, event report.StoredEvent) string {
	winnerKey, current := history.LatestOfSameKind(&outbox.Event{Version: event.Version}), history.Current()
	switch {
	case event.ID == history.CurrentID && current.IsForgotten():
		return "current; its history is forgotten, so any next event wins"
	case event.ID == history.CurrentID:
		return "current"
	case current == nil:
		return "unknown, since the product's row in relay.products has a malformed order key"
	case event.ID == winnerKey.EventID():
		winnerKey = current
	}
	if winnerKey == nil || winnerKey.IsForgotten() || event.ID == history.Unversioned.EventID() && history.Unversioned.IsForgotten() {
		return forgottenOutcome
	}
	i := slices.IndexFunc(history.Events, func(e report.StoredEvent) bool { return e.ID == winnerKey.EventID() })
	if i < 0 {
		return "lost to an event that is missing from relay.events"
	}
	return explainLoss(event, history.Events[i], winnerKey)
}

func explainLoss(event, winner report.StoredEvent, winnerKey outbox.OrderKey) string {
	message := winner.Source + " message " + winner.MessageID
	switch sign, criterion := event.OrderKey().Compare(winner.OrderKey()); {
	case criterion == outbox.BySourceOrder:
		return "same time as " + message + ", which came later in its source"
	case sign > 0 && criterion == outbox.ByTime && !event.Time().After(winnerKey.Time()):
		return "older than a repeat of " + message
	case sign > 0:
		return forgottenOutcome
	case criterion == outbox.ByVersion:
		return fmt.Sprintf("version %d is below %d", *event.Version, *winner.Version)
	case !humanize.IsDated(event.Time()):
		return "undated, so it counts as older than " + message
	case (event.Version == nil) != (winner.Version == nil):
		return "older than " + message + "; only one has a version, so time decides"
	}
	return "older than " + message
}
