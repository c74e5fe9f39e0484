// Package chaos is the fault suite. Real processes on private servers receive a seeded stream of
// events under a seeded plan of faults, and the sinks are then read directly. It has only tests.
//
// `make test` does the short run and `make chaos` the long one. SEED=n reproduces a long run's
// events and faults, but not the timing of the processes.
package chaos
