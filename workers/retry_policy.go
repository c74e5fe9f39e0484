package workers

import (
	"time"

	"indexrelay/internal/backoff"
	"indexrelay/outbox"
)

const (
	maxRowDelay = 30 * time.Second
	// maxOutageDelay is lower, so that rows that served as probes are delivered soon after a recovery.
	maxOutageDelay = 8 * time.Second
)

// retryPolicy decides whether a row is delivered, retried or dead after a write.
type retryPolicy struct {
	lease       time.Duration
	maxAttempts int32
}

// attempt is the result of one write of a row.
type attempt struct {
	row          outbox.Row
	fence        int64
	deleted      bool
	wasSentAlone bool // the request had no other row
	failure      *Failure
}

// decideSettlement returns the row's next state. A failure that is not permanent counts as an attempt only
// if stats shows that the sink accepts other writes, so an outage never makes a row dead.
func (p retryPolicy) decideSettlement(a attempt, stats recentWriteStats) outbox.Settlement {
	settlement := newReleaseSettlement(a.row)
	settlement.SentUpsert = !a.deleted
	if a.failure == nil {
		settlement.Status, settlement.DueIn, settlement.Attempts = outbox.StatusDelivered, outbox.NeverDue, 0
		if a.deleted && !a.row.Repeat {
			// A sink keeps no fence for a deleted item, so the delete is repeated once every earlier
			// write is past its deadline.
			settlement.DueIn = 2 * p.lease
		}
		return settlement
	}

	settlement.Error = a.failure.FormatDetail()
	isAmbiguous := a.failure.Class == ErrorUnknown || a.failure.Class == ErrorTimeout && a.wasSentAlone && stats.lastSuccessWasFaster
	switch {
	case a.failure.Class == ErrorPermanent:
		settlement.Status = outbox.StatusDead
		settlement.Attempts++
	case isAmbiguous && (stats.succeededConcurrently || stats.lastWriteSucceeded && a.row.Failed):
		settlement.Attempts++
		if settlement.DueIn = backoff.Delay(int(settlement.Attempts), maxRowDelay); settlement.Attempts >= p.maxAttempts {
			settlement.Status = outbox.StatusDead
		}
	default:
		// A delay proportional to the change's age is an exponential backoff that needs no counter,
		// and it lets other rows be the next probe.
		age := time.UnixMicro(a.fence).Sub(a.row.ChangedAt)
		settlement.DueIn = backoff.Jitter(min(max(age/2, backoff.InitialDelay), maxOutageDelay))
	}
	return settlement
}

// newReleaseSettlement returns the settlement that leaves row unchanged and due immediately.
func newReleaseSettlement(row outbox.Row) outbox.Settlement {
	settlement := outbox.Settlement{ProductID: row.ProductID, Status: outbox.StatusPending, Attempts: row.Attempts}
	if row.Repeat {
		settlement.Status = outbox.StatusDelivered
	}
	return settlement
}

func newReleaseSettlements(rows []outbox.Row) []outbox.Settlement {
	settlements := make([]outbox.Settlement, len(rows))
	for i, row := range rows {
		settlements[i] = newReleaseSettlement(row)
	}
	return settlements
}
