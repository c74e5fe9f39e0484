package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	. "indexrelay/tests/relaytest"
)

const dimensions = 16

// eventSequence is one product's events in their true order. Every sink must end with the last one,
// so the oracle needs no rule for comparing events.
type eventSequence []Product

func (s eventSequence) getFinalEvent() Product { return s[len(s)-1] }

// orderingMode selects the fields by which a producer orders a sequence's events.
type orderingMode int

const (
	orderByVersion              orderingMode = iota
	orderByVersionWithClockSkew              // updated_at is random and must be ignored
	orderByTime                              // updated_at is in varying time zones
	orderByTimeOrVersion                     // two producers, of which one has versions
	orderByPublication                       // no version or updated_at, so the stream never reorders it
	orderingModeCount
)

// message is one published message. productID is empty if the body is invalid.
type message struct {
	body      []byte
	productID string
	isFinal   bool    // whether it is the final event of its sequence
	position  float64 // in the stream, from 0 to about 1
	id        string  // set once it is published
}

// stream holds everything that a run publishes.
type stream struct {
	sequences []eventSequence
	messages  []message
}

// newStream interleaves sequences so that few are active at a time. A product that is updated until
// the end would mask an earlier stale write, so nearly all sequences span activeFraction of the stream.
func newStream(random *rand.Rand, eventCount int, activeFraction float64) *stream {
	const alwaysActiveCount = 5
	s := &stream{}
	for n := 0; len(s.messages) < eventCount; n++ {
		start, span, length := random.Float64(), activeFraction, 2+random.IntN(8)
		if n < alwaysActiveCount {
			start, span, length = 0, 1, eventCount/100
		}
		mode := orderingMode(n) % orderingModeCount
		sequence := newEventSequence(random, n, mode, length)
		s.sequences = append(s.sequences, sequence)
		for step, event := range sequence {
			m := message{body: event.JSON(), productID: event.ID, isFinal: step == length-1, position: start + span*float64(step)/float64(length)}
			if mode != orderByPublication && random.IntN(4) == 0 {
				m.position += random.Float64() * activeFraction // reordered
			}
			s.messages = append(s.messages, m)
			if random.IntN(10) == 0 && (m.isFinal || mode != orderByPublication) {
				m.position += random.Float64() * activeFraction // a publisher's retry
				s.messages = append(s.messages, m)
			}
			if random.IntN(100) == 0 {
				s.messages = append(s.messages, message{body: m.body[:random.IntN(len(m.body)-1)+1], position: m.position})
			}
		}
	}
	slices.SortStableFunc(s.messages, func(a, b message) int { return cmp.Compare(a.position, b.position) })
	return s
}

// addUpdatedProduct adds a sequence of two upserts and returns their messages, for the caller to publish.
func (s *stream) addUpdatedProduct(random *rand.Rand) (older, newer message) {
	n := len(s.sequences)
	sequence := eventSequence{newUpsert(random, n, 0), newUpsert(random, n, 1)}
	sequence[0].Version, sequence[1].Version = 1, 2
	s.sequences = append(s.sequences, sequence)
	return message{body: sequence[0].JSON(), productID: ID(n)}, message{body: sequence[1].JSON(), productID: ID(n), isFinal: true}
}

func newEventSequence(random *rand.Rand, n int, mode orderingMode, length int) eventSequence {
	start := time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)
	sequence := make(eventSequence, length)
	for step := range sequence {
		event := Delete(n, 0)
		if random.IntN(5) > 0 {
			event = newUpsert(random, n, step)
		}
		if mode == orderByVersion || mode == orderByVersionWithClockSkew || mode == orderByTimeOrVersion && random.IntN(2) == 0 {
			event.Version = 1<<53 + int64(step) // consecutive values that are equal as float64
		}
		switch zone := time.FixedZone("", (random.IntN(24)-12)*3600); mode {
		case orderByVersionWithClockSkew:
			event.UpdatedAt = start.Add(time.Duration(random.IntN(3600)) * time.Second).Format(time.RFC3339)
		case orderByTime, orderByTimeOrVersion:
			event.UpdatedAt = start.Add(time.Duration(step) * time.Millisecond).In(zone).Format(time.RFC3339Nano)
		}
		sequence[step] = event
	}
	return sequence
}

func newUpsert(random *rand.Rand, n, step int) Product {
	event := Upsert(n, 0, fmt.Sprintf("product %d, step %d", n, step))
	event.Tags = []string{fmt.Sprint("step", step)}
	event.Embedding = make([]float32, dimensions)
	for i := range event.Embedding {
		event.Embedding[i] = float32(random.NormFloat64())
	}
	return event
}
