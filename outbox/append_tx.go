package outbox

import (
	"slices"
	"strings"
	"uuid"
)

// appendTx computes what a batch of events changes. Its SQL is in append_queries.go.
type appendTx struct {
	events   []*Event
	products []*Product // in key order
	byID     map[string]*Product
	// storedIDs has the event ids that are stored or admitted.
	storedIDs map[uuid.UUID]bool
	// skipped has the outcomes of the events that are not admitted.
	skipped map[*Event]AppendOutcome
	// copies has Matches.Copies for the events whose policy needs it.
	copies map[*Event][]uuid.UUID

	admitted   []*Event
	created    []*Product
	advanced   []*Product
	superseded []eventKey
	rejections []Rejection
}

func newAppendTx(events []*Event) *appendTx {
	tx := &appendTx{
		events:    events,
		byID:      make(map[string]*Product, len(events)),
		storedIDs: make(map[uuid.UUID]bool, len(events)),
		skipped:   map[*Event]AppendOutcome{},
	}
	for _, event := range events {
		p := tx.byID[event.ProductID]
		if p == nil {
			p = &Product{id: event.ProductID, background: true}
			tx.byID[p.id] = p
			tx.products = append(tx.products, p)
		}
		p.events, event.RejectionReason = append(p.events, event), ""
	}
	slices.SortFunc(tx.products, func(a, b *Product) int { return strings.Compare(a.id, b.id) })
	return tx
}

func (tx *appendTx) listProductIDs() []string {
	ids := make([]string, len(tx.products))
	for i, p := range tx.products {
		ids[i] = p.id
	}
	return ids
}

func (tx *appendTx) applyEvents() {
	for _, p := range tx.products {
		for _, event := range p.events {
			tx.applyEvent(p, event)
		}
		if !p.isStored() {
			tx.created = append(tx.created, p)
		} else if p.hasAdvanced() {
			tx.advanced = append(tx.advanced, p)
		}
	}
}

func (tx *appendTx) applyEvent(p *Product, event *Event) {
	matches := Matches{IsStored: tx.storedIDs[event.ID] || slices.Contains(p.tiedEvents, [16]byte(event.ID)), Copies: tx.copies[event]}
	switch admission := event.getPolicy().Admit(p, event, matches); {
	case admission.RejectionReason != "":
		tx.skipped[event] = OutcomeRejected
		tx.rejections = append(tx.rejections, event.toRejection(admission.RejectionReason))
	case admission.Key == nil:
		tx.skipped[event] = OutcomeDuplicate
	default:
		if supersededKey := p.ApplyEvent(admission.Key); supersededKey != nil {
			tx.superseded = append(tx.superseded, eventKey{p.id, supersededKey.EventID()})
		}
		tx.storedIDs[event.ID], tx.admitted = true, append(tx.admitted, event)
		p.background = p.background && event.Background
	}
}

func (tx *appendTx) listOutcomes() []AppendOutcome {
	outcomes := make([]AppendOutcome, len(tx.events))
	for i, event := range tx.events {
		p := tx.byID[event.ProductID]
		outcome, isSkipped := tx.skipped[event]
		if !isSkipped {
			if outcome = OutcomeSuperseded; p.Current().EventID() == event.ID {
				outcome = OutcomeCurrent
			}
		}
		outcomes[i] = event.getPolicy().AdjustOutcome(p, event, outcome)
	}
	return outcomes
}
