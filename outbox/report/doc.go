// Package report has the read-only queries: backlog, history, dead rows and rejected messages.
package report
