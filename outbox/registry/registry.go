// Package registry stores the sinks, their standbys, the ownership of their targets and the workers' heartbeats.
package registry

// LockID is an advisory lock that ingest holds shared, and that adding or removing a sink holds exclusively.
// Without it, a new product and a new sink could commit concurrently and get no outbox row.
const LockID = int64(0x72656c6179_02) // "relay"
