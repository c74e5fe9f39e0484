package workers

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"indexrelay/outbox"
)

func TestDecideSettlement_CountsAttemptOnlyWhileOtherWritesSucceed(t *testing.T) {
	const deadline = 20 * time.Second
	for name, c := range map[string]struct {
		class        ErrorClass
		wasSentAlone bool
		// concurrentWriteDuration is the duration of a concurrent successful write; zero means none.
		concurrentWriteDuration time.Duration
		countsAsAttempt         bool
	}{
		"timeout with a fast concurrent write":  {ErrorTimeout, true, time.Second, true},
		"timeout on an overloaded sink":         {ErrorTimeout, true, 15 * time.Second, false},
		"timeout with no other write":           {ErrorTimeout, true, 0, false},
		"timeout of a multi-row request":        {ErrorTimeout, false, time.Second, false},
		"unknown error with a concurrent write": {ErrorUnknown, false, 15 * time.Second, true},
		"unknown error with no other write":     {ErrorUnknown, true, 0, false},
		"partial outage":                        {ErrorUnavailable, true, time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			policy, batches := retryPolicy{maxAttempts: 1}, newBatchController(10, slog.New(slog.DiscardHandler))
			started, failure := time.Now(), &Failure{Class: c.class, Cause: name}
			if time.Sleep(c.concurrentWriteDuration); c.concurrentWriteDuration > 0 {
				batches.recordWrite(started, []outbox.Item{{}}, []*Failure{nil}, false)
			}
			time.Sleep(deadline - c.concurrentWriteDuration)
			stats := batches.recordWrite(started, []outbox.Item{{}}, []*Failure{failure}, false)[upsertOperation]
			got := policy.decideSettlement(attempt{row: outbox.Row{Failed: true}, wasSentAlone: c.wasSentAlone, failure: failure}, stats)
			if isDead := got.Status == outbox.StatusDead; isDead != c.countsAsAttempt {
				t.Errorf("%s: the row is %s", name, got.Status)
			}
		})
	}
}
