package devserver

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

const postgresVersion = "18.6"

// Postgres is a durable server whose role postgres needs no password. With
// takes postgresql.conf settings.
var Postgres = Kind{
	name:      "postgres",
	envName:   "DATABASE_URL",
	formatURL: func(addr string) string { return "postgres://postgres@" + addr + "/postgres?sslmode=disable" },
	prepare: func(ctx context.Context, inst instance) (launchSpec, error) {
		return preparePostgres(ctx, inst, "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C")
	},
	checkReady: func(ctx context.Context, url string) error {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	},
}

// CopyPostgres returns a kind with k's settings that starts from a base backup of the server at
// sourceURL. If isStandby, it streams WAL from that server; otherwise it is independent.
func (k Kind) CopyPostgres(name, sourceURL string, isStandby bool) Kind {
	command := []string{"pg_basebackup", "--dbname", sourceURL, "--checkpoint=fast"}
	if isStandby {
		command = append(command, "--write-recovery-conf")
	}
	k.name, k.envName = name, "DATABASE_COPY_URL"
	k.prepare = func(ctx context.Context, inst instance) (launchSpec, error) {
		return preparePostgres(ctx, inst, command...)
	}
	return k
}

// preparePostgres initializes the data directory with initCommand: initdb or pg_basebackup.
func preparePostgres(ctx context.Context, inst instance, initCommand ...string) (launchSpec, error) {
	settings := map[string]string{
		"fsync":           "on",
		"max_connections": "300",
		"shared_buffers":  "1GB",
		"max_wal_size":    "4GB",
	}
	maps.Copy(settings, inst.settings)
	options := repeatFlag("-c", formatKeyValues(settings))

	prefix, err := installPackage(ctx, inst.progress, "postgresql", postgresVersion)
	if errors.Is(err, errNoMicromamba) && initCommand[0] == "initdb" {
		return container{
			image: "postgres:" + postgresVersion, port: 5432,
			env: []string{"POSTGRES_HOST_AUTH_METHOD=trust"}, args: options,
		}.createAsCondaFallback(ctx, inst)
	}
	if err != nil {
		return launchSpec{}, err
	}

	initCmd, err := launchSpec{Unprivileged: true, Command: append([]string{
		filepath.Join(prefix, "bin", initCommand[0]), "--pgdata", inst.dataDir, "--no-sync",
	}, initCommand[1:]...)}.newCommand(context.WithoutCancel(ctx), inst.dataDir) // if it were canceled, its children would keep writing
	if err != nil {
		return launchSpec{}, err
	}
	if _, err := captureOutput(initCmd); err != nil {
		return launchSpec{}, err
	}
	return launchSpec{
		Description: "PostgreSQL " + postgresVersion,
		Command: append([]string{
			filepath.Join(prefix, "bin", "postgres"), "-D", inst.dataDir,
			"-h", "127.0.0.1", "-p", strconv.Itoa(inst.port), "-c", "unix_socket_directories=",
		}, options...),
		Unprivileged: true,
		StopSignal:   syscall.SIGINT, // SIGTERM would wait for every client to disconnect
		StaleFiles:   []string{filepath.Join(inst.dataDir, "postmaster.pid")},
	}, nil
}
