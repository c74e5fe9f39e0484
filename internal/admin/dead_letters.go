package admin

import (
	"context"
	"time"

	"indexrelay/internal/humanize"
)

// brokerTimeout keeps an unresponsive broker from delaying the rest of the status.
const brokerTimeout = 5 * time.Second

// DeadLetters describes the broker's dead-letter queue.
type DeadLetters struct {
	Queue string `json:"queue"`
	Depth int    `json:"depth"`
}

// DeadLetterQueue is a broker that reports the depth of its dead-letter queue.
type DeadLetterQueue interface {
	ReadDeadLetterDepth(ctx context.Context) (queue string, depth int, err error)
}

// AddDeadLetters sets s.DeadLetters, or adds a problem if the queue cannot be read.
func (s *Status) AddDeadLetters(ctx context.Context, broker DeadLetterQueue) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	queue, depth, err := broker.ReadDeadLetterDepth(ctx)
	if err != nil {
		s.Problems = append(s.Problems, Problem{"dead_letters_unknown",
			"The dead-letter queue cannot be read: " + err.Error(), "check the broker and the RABBITMQ_ settings"})
		return
	}
	if s.DeadLetters = (&DeadLetters{queue, depth}); depth > 0 {
		s.Problems = append(s.Problems, Problem{"dead_letters",
			"The broker has dead-lettered " + humanize.FormatQuantity(int64(depth), "message") + ".", "indexrelay rabbitmq replay"})
	}
}
