// Package e2e tests the built binary against real servers.
package e2e
