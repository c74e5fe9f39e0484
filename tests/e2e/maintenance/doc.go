// Package maintenance tests verify, rebuild, the sink commands, import --from-sinks and run with one sink.
package maintenance
