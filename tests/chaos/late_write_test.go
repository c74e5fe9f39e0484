package chaos

import (
	"math/rand/v2"
	"time"

	. "indexrelay/tests/relaytest"
)

// injectLateWrites holds every sink's requests until newer ones are delivered, and adds its events to s.
// During the stream a hold must end before a delete is repeated, so on a busy machine no newer request
// may pass it. This phase has no deletes, so its hold has no time limit.
func (r *suiteRun) injectLateWrites(s *stream, random *rand.Rand) {
	const productCount = 20
	first := len(s.sequences)
	var older, newer []message
	for range productCount {
		olderMessage, newerMessage := s.addUpdatedProduct(random)
		older, newer = append(older, olderMessage), append(newer, newerMessage)
	}

	defer time.Sleep(lease / 2) // for the released requests to take effect
	var heldLinks []link
	for _, p := range r.processes {
		if p.sink != nil {
			heldLinks = append(heldLinks, p.getSinkLink())
			defer p.getSinkLink().Hold()()
		}
	}
	Must(r.t, r.publishMessages(older))
	r.waitForZero("sinks have claimed nothing", "SELECT $1 - count(DISTINCT sink) FROM relay.outbox WHERE product_id >= $2 AND fence > 0", len(r.sinks), ID(first))
	time.Sleep(lease / 10)
	for _, l := range heldLinks {
		l.Cut()
	}
	Must(r.t, r.publishMessages(newer))
	s.messages = append(append(s.messages, older...), newer...)
	r.waitForDrain()
}
