package admin

// NewVacuumProblem lets a test avoid waiting for minVacuumBlockerAge.
var NewVacuumProblem = newVacuumProblem
