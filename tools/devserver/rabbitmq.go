package devserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"
)

const rabbitMQVersion = "4.2.5"

// RabbitMQ is a single node with no plugin and the user guest. With takes
// rabbitmq.conf settings.
var RabbitMQ = newRabbitKind("rabbitmq", func(ctx context.Context, inst instance) (launchSpec, error) {
	node, err := installRabbitNode(ctx, inst)
	if errors.Is(err, errNoMicromamba) && len(inst.settings) == 0 {
		return container{image: "rabbitmq:" + rabbitMQVersion, port: 5672}.createAsCondaFallback(ctx, inst)
	}
	if err != nil {
		return launchSpec{}, err
	}
	return node.prepare(inst)
})

func newRabbitKind(name string, prepare func(context.Context, instance) (launchSpec, error)) Kind {
	return Kind{
		name:      name,
		envName:   "RABBITMQ_URL",
		formatURL: func(addr string) string { return "amqp://guest:guest@" + addr + "/" },
		prepare:   prepare,
		checkReady: func(_ context.Context, url string) error {
			conn, err := amqp.DialConfig(url, amqp.Config{Dial: amqp.DefaultDial(probeTimeout)})
			if err != nil {
				return err
			}
			return conn.Close()
		},
	}
}

// rabbitNode is the configuration of a node, before its files are written.
type rabbitNode struct {
	description string
	erlangBin   string
	server      string // the rabbitmq-server script
	name        string
	settings    map[string]string
	// epmdPort is the port of the epmd that a cluster's nodes share. If 0, the node runs its own epmd.
	epmdPort int
}

func installRabbitNode(ctx context.Context, inst instance) (rabbitNode, error) {
	prefix, err := installPackage(ctx, inst.progress, "rabbitmq-server", rabbitMQVersion)
	return rabbitNode{
		description: "RabbitMQ " + rabbitMQVersion,
		erlangBin:   filepath.Join(prefix, "lib", "erlang", "bin"),
		server:      filepath.Join(prefix, "lib", "rabbitmq", "sbin", "rabbitmq-server"),
		name:        "rabbit",
	}, err
}

// privateEpmdScript runs a command with an epmd that exits whenever the command does. The epmd
// that Erlang starts by default is a daemon, which would keep running.
const privateEpmdScript = `(epmd & while kill -0 $$ 2>/dev/null; do sleep 0.5; done; kill $!) & exec "$0"`

func (n rabbitNode) prepare(inst instance) (launchSpec, error) {
	distributionPort, err := FindFreePort()
	if err != nil {
		return launchSpec{}, err
	}
	command := []string{n.server}
	if n.epmdPort == 0 {
		if n.epmdPort, err = FindFreePort(); err != nil {
			return launchSpec{}, err
		}
		command = []string{"/bin/sh", "-c", privateEpmdScript, n.server}
	}
	settings := map[string]string{"listeners.tcp.1": inst.addr(), "log.console": "true", "log.file": "false"}
	maps.Copy(settings, n.settings)
	maps.Copy(settings, inst.settings)
	config := filepath.Join(inst.dataDir, "rabbitmq.conf")
	return launchSpec{
		Description: n.description,
		Command:     command,
		Env: []string{
			"PATH=" + n.erlangBin + ":" + os.Getenv("PATH"),
			"LC_ALL=C.UTF-8",
			"ERL_EPMD_ADDRESS=127.0.0.1",
			fmt.Sprint("ERL_EPMD_PORT=", n.epmdPort),
			// Set in the environment, so that they also apply to the auxiliary nodes that RabbitMQ starts.
			"ERL_FLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
			"RUNNING_UNDER_SYSTEMD=true", // the script then execs the server, leaving no intermediate shell
			"RABBITMQ_NODENAME=" + n.name + "@localhost",
			fmt.Sprint("RABBITMQ_DIST_PORT=", distributionPort),
			"RABBITMQ_SCHEDULER_BIND_TYPE=u", // it shares the cores with other servers
			// Consumer timeouts are checked once per tick, which is a minute by default.
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-rabbit channel_tick_interval 1000",
			"RABBITMQ_CONFIG_FILE=" + config,
			"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(inst.dataDir, "rabbitmq-env.conf"),
			"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(inst.dataDir, "advanced.config"),
			"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(inst.dataDir, "enabled_plugins"),
			"RABBITMQ_MNESIA_BASE=" + filepath.Join(inst.dataDir, "data"),
			"RABBITMQ_LOG_BASE=" + filepath.Join(inst.dataDir, "log"),
		},
		StopSignal: syscall.SIGTERM,
	}, os.WriteFile(config, []byte(strings.Join(formatKeyValues(settings), "\n")+"\n"), 0o644)
}
