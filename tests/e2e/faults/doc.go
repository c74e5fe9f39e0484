// Package faults tests the built binary under one fault at a time. It has only tests.
package faults
