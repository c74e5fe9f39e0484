package devserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// ErrNoPgBouncer means that pgbouncer is not installed. conda-forge has no package for it.
var ErrNoPgBouncer = errors.New("pgbouncer is not installed: `apt-get install pgbouncer` or `brew install pgbouncer`")

// PgBouncer is the system's PgBouncer in transaction mode, proxying the Postgres at postgresAddr.
// With takes pgbouncer.ini settings.
func PgBouncer(postgresAddr string) Kind {
	return Kind{
		name: "pgbouncer", envName: "PGBOUNCER_URL", formatURL: Postgres.formatURL, checkReady: Postgres.checkReady,
		prepare: func(ctx context.Context, inst instance) (launchSpec, error) {
			return preparePgBouncer(ctx, inst, postgresAddr)
		},
	}
}

func preparePgBouncer(ctx context.Context, inst instance, postgresAddr string) (launchSpec, error) {
	binary, err := exec.LookPath("pgbouncer")
	if err != nil {
		if binary, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return launchSpec{}, ErrNoPgBouncer
		}
	}
	version, err := runCommand(ctx, binary, "--version")
	if err != nil {
		return launchSpec{}, err
	}
	host, port, err := net.SplitHostPort(postgresAddr)
	if err != nil {
		return launchSpec{}, err
	}
	config := filepath.Join(inst.dataDir, "pgbouncer.ini")
	text := fmt.Appendf(nil, `[databases]
* = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
%s
`, host, port, inst.port, strings.Join(formatKeyValues(inst.settings), "\n"))
	description, _, _ := strings.Cut(version, "\n")
	return launchSpec{
		Description: description, Command: []string{binary, config}, Unprivileged: true,
		StopSignal: syscall.SIGKILL, // it has no state, and newer versions wait for clients on SIGTERM
	}, os.WriteFile(config, text, 0o644)
}
