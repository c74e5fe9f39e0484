// Package outbox implements the queue: append, claim, read, settle, requeue and prune. It depends on
// no broker and no sink.
//
// No statement waits for a lock on an outbox row. Each one locks with SKIP LOCKED, and either
// records a skipped row in relay.deferred or tries it again later.
package outbox
