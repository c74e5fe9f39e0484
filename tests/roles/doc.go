// Package roles tests deploy/postgres/roles.sql: each role can do its own job and no other.
package roles
