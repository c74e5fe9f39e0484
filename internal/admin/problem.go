package admin

import (
	"time"
)

// State summarizes the health of a sink.
type State string

// The states of a sink.
const (
	StateOK         State = "ok"
	StateCatchingUp State = "catching up"
	StatePaused     State = "paused"
	// StateFailing means that some writes fail and others succeed.
	StateFailing State = "failing"
	StateStalled State = "stalled"
)

// Problem describes a fault and the next step for the operator.
type Problem struct {
	// Code is for scripts, and is stable when Message or Next changes.
	Code    string `json:"code"`
	Message string `json:"message"`
	Next    string `json:"next"`
}

const (
	// maxNormalLag is the highest lag of a sink in StateOK.
	maxNormalLag = 5 * time.Second
	// minStalledLag exceeds the default lease plus backoff.
	minStalledLag = time.Minute
	// minVacuumBlockerAge is how long a transaction may be open before it is reported.
	minVacuumBlockerAge = 5 * time.Minute

	databaseBehindCode   = "database_behind"
	wrongVectorSizeCause = "wrong vector size"
	// maxWrongSizeRows is the number of dead rows with that cause above which the collection's size is reported as
	// a problem.
	maxWrongSizeRows = 10
)
