// Package recovery tests that no restore, failover or other deployment rewinds a sink.
package recovery
