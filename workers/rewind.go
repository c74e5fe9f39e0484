package workers

import (
	"context"
	"slices"
	"time"

	"indexrelay/internal/postgres"
	"indexrelay/outbox"
	"indexrelay/outbox/registry"
	"indexrelay/outbox/report"
)

// RewindCause is the cause of a row that is dead because writing it would rewind its item.
const RewindCause = "the sink has a change that the database lacks"

const (
	// editMargin distinguishes a claim's fence from a manual edit, which increments an OpenSearch version.
	editMargin = 1000
	// commitMargin bounds the time from an event's received_at to its commit, in fence units.
	commitMargin = int64(30 * time.Second / time.Microsecond)
	// pastEventsPerPage bounds one comparison of past events, as does maxBatchBytes.
	pastEventsPerPage = 1000
)

// RewindRisk says what writing an item would do to the target.
type RewindRisk int

// The values of RewindRisk.
const (
	// NoRewind means that the database has the event that produced the target's item, or a later one.
	NoRewind RewindRisk = iota
	// Outdated means that the product or the target's item changed during the check.
	Outdated
	// RewindsKnownLoss means that the replay after a known loss did not bring the item up to date.
	RewindsKnownLoss
	// RewindsNewLoss means that the item shows a loss that has not been recorded.
	RewindsNewLoss
)

// RewindFinding is the result of a RewindCheck for one item.
type RewindFinding struct {
	Risk RewindRisk
	// Stored is what the target holds, if it was read.
	Stored Comparison
}

// Describe says when the target's item was written, or that it was deleted.
func (f RewindFinding) Describe() string {
	if !f.Stored.Present {
		return "the item was deleted"
	}
	return "written at " + FormatFence(f.Stored.Fence)
}

// RewindCheck finds the items that hold the effect of an event that the database lacks. A fence
// alone cannot show that, since a crash can undo claims without losing events. So an item that was written
// after its row's last settled write must equal the projection of an event that the database has.
type RewindCheck struct {
	DB         *postgres.DB
	SinkName   string
	Sink       Inspector
	Protection registry.Protection
	// TransformsItems says that the server modifies items, so a difference does not indicate a new loss.
	TransformsItems bool
}

// rewindCandidate is an item whose finding is final unless the stored item matches a past event.
type rewindCandidate struct {
	item    outbox.Item
	finding *RewindFinding
	// since is the fence from which any state of the product may be the stored one.
	since int64
}

// Classify returns a finding for each item. It reads only the items that may be protected.
func (c RewindCheck) Classify(ctx context.Context, items []outbox.Item) ([]RewindFinding, error) {
	records, err := report.ReadDeliveryRecords(ctx, c.DB, c.SinkName, items, c.Protection.ResumedFence)
	if err != nil {
		return nil, err
	}
	var indexes []int
	var protected []outbox.Item
	for i, record := range records {
		if c.Protection.ScanPending || max(record.DeliveredFence, record.EventFence) <= c.Protection.ResumedFence {
			indexes, protected = append(indexes, i), append(protected, items[i])
		}
	}
	stored := make([]Comparison, len(items))
	if len(protected) > 0 {
		comparisons, err := c.Sink.CompareItems(ctx, protected)
		if err != nil {
			return nil, err
		}
		for n, i := range indexes {
			stored[i] = comparisons[n]
		}
	}
	return c.classifyStored(ctx, items, records, stored)
}

// ClassifyCompared is Classify for a caller that has the result of CompareItems.
func (c RewindCheck) ClassifyCompared(ctx context.Context, items []outbox.Item, stored []Comparison) ([]RewindFinding, error) {
	records, err := report.ReadDeliveryRecords(ctx, c.DB, c.SinkName, items, c.Protection.ResumedFence)
	if err != nil {
		return nil, err
	}
	return c.classifyStored(ctx, items, records, stored)
}

func (c RewindCheck) classifyStored(ctx context.Context, items []outbox.Item, records []report.DeliveryRecord, stored []Comparison) ([]RewindFinding, error) {
	findings := make([]RewindFinding, len(items))
	var candidates []rewindCandidate
	for i, item := range items {
		findings[i] = RewindFinding{Risk: c.assessRisk(item, records[i], stored[i]), Stored: stored[i]}
		if findings[i].Risk != NoRewind {
			candidates = append(candidates, rewindCandidate{item, &findings[i], max(records[i].DeliveredFence, stored[i].Fence-commitMargin)})
		}
	}
	return findings, c.resolveCandidates(ctx, candidates)
}

// assessRisk returns the risk that applies unless the stored item matches a past event.
func (c RewindCheck) assessRisk(item outbox.Item, record report.DeliveryRecord, stored Comparison) RewindRisk {
	protection := c.Protection
	switch {
	case !stored.Present:
		// It was delivered to this target and is absent, so its delete may be among the lost events.
		wasDelivered := record.DeliveredFence > protection.AdoptedFence && record.DeliveredFence <= protection.ResumedFence
		if protection.HasKnownLoss() && wasDelivered && !item.Deleted && !item.Missing && record.EventFence <= protection.DetectedFence {
			return RewindsKnownLoss
		}
	case !item.Deleted && !item.Missing && stored.MatchesEvent(),
		stored.Fence <= max(protection.AcceptedFence, record.DeliveredFence+editMargin):
	case stored.Fence <= protection.ResumedFence:
		if record.EventFence <= stored.Fence {
			return RewindsKnownLoss
		}
	case protection.ScanPending && stored.Fence > protection.EvidenceFence() && (item.Missing || !c.TransformsItems):
		return RewindsNewLoss
	}
	return NoRewind
}

// resolveCandidates lowers each candidate's risk to NoRewind if the stored item matches a past event, or
// to Outdated if the product or the stored item has changed.
func (c RewindCheck) resolveCandidates(ctx context.Context, candidates []rewindCandidate) error {
	if len(candidates) == 0 {
		return nil
	}
	productIDs, fences := make([]string, len(candidates)), make([]int64, len(candidates))
	for i, candidate := range candidates {
		productIDs[i], fences[i] = candidate.item.ProductID, candidate.since
	}
	events, err := report.ListEventsSince(ctx, c.DB, productIDs, fences)
	if err != nil {
		return err
	}
	for _, event := range events {
		if candidate := candidates[event.Index]; event.CurrentID != nil && *event.CurrentID != candidate.item.EventID {
			candidate.finding.Risk = Outdated
		} else if event.Deleted && !candidate.finding.Stored.Present {
			candidate.finding.Risk = NoRewind
		}
	}
	isDecided := func(event report.PastEvent) bool {
		finding := candidates[event.Index].finding
		return event.Deleted || !finding.Stored.Present || finding.Risk < RewindsKnownLoss
	}
	for events = slices.DeleteFunc(events, isDecided); len(events) > 0; events = slices.DeleteFunc(events, isDecided) {
		count, byteCount := 1, events[0].Size
		for ; count < min(len(events), pastEventsPerPage) && byteCount+events[count].Size <= maxBatchBytes; count++ {
			byteCount += events[count].Size
		}
		if err := c.comparePastEvents(ctx, candidates, events[:count]); err != nil {
			return err
		}
		events = events[count:]
	}
	return nil
}

func (c RewindCheck) comparePastEvents(ctx context.Context, candidates []rewindCandidate, events []report.PastEvent) error {
	productIDs, eventIDs := make([]string, len(events)), make([][16]byte, len(events))
	for i, event := range events {
		productIDs[i], eventIDs[i] = candidates[event.Index].item.ProductID, event.ID
	}
	items, err := report.ReadEvents(ctx, c.DB, productIDs, eventIDs, c.Sink.NeedsEmbedding())
	if err != nil {
		return err
	}
	comparisons, err := c.Sink.CompareItems(ctx, items)
	if err != nil {
		return err
	}
	for i, stored := range comparisons {
		switch finding := candidates[events[i].Index].finding; {
		case items[i].Missing || !stored.Present || stored.Fence != finding.Stored.Fence:
			finding.Risk = Outdated
		case stored.MatchesEvent() && finding.Risk != Outdated:
			finding.Risk = NoRewind
		}
	}
	return nil
}
