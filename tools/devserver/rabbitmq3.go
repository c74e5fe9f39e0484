package devserver

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoRabbitMQ3 means that InstallRabbitMQ3 has not been run.
var ErrNoRabbitMQ3 = errors.New("RabbitMQ 3 is not installed: on Debian 12, run `go run ./tools/devstack install-rabbitmq3`")

// MirroredPrefix is the name prefix of the queues that RabbitMQ3 mirrors.
const MirroredPrefix = "mirrored."

const mirroringDefinitions = `{
	"vhosts": [{"name": "/"}],
	"users": [{"name": "guest", "password": "guest", "tags": "administrator"}],
	"permissions": [{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],
	"policies": [{"vhost": "/", "name": "mirror", "pattern": "^` + MirroredPrefix + `", "apply-to": "queues",
		"priority": 0, "definition": {"ha-mode": "all", "ha-sync-mode": "automatic"}}]
}`

// RabbitMQ3 is Debian's RabbitMQ 3, which still has mirrored queues, with a mirroring policy.
var RabbitMQ3 = newRabbitKind("rabbitmq3", func(_ context.Context, inst instance) (launchSpec, error) {
	root, err := getRabbitMQ3Root()
	if err != nil {
		return launchSpec{}, err
	}
	homes := findRabbitMQ3Homes(root)
	if len(homes) == 0 || !fileExists(filepath.Join(root, ".installed")) {
		return launchSpec{}, ErrNoRabbitMQ3
	}
	definitions := filepath.Join(inst.dataDir, "definitions.json")
	if err := os.WriteFile(definitions, []byte(mirroringDefinitions), 0o644); err != nil {
		return launchSpec{}, err
	}
	return rabbitNode{
		description: "RabbitMQ " + strings.TrimPrefix(filepath.Base(homes[0]), "rabbitmq_server-") + " with a mirroring policy",
		erlangBin:   filepath.Join(root, debianErlang, "bin"),
		server:      filepath.Join(homes[0], "sbin", "rabbitmq-server"),
		name:        "rabbit",
		settings:    map[string]string{"load_definitions": definitions},
	}.prepare(inst)
})

const debianErlang = "/usr/lib/erlang"

func getRabbitMQ3Root() (string, error) {
	cache, err := getCacheDir()
	return filepath.Join(cache, "rabbitmq-server-3-debian"), err
}

func findRabbitMQ3Homes(root string) []string {
	homes, _ := filepath.Glob(filepath.Join(root, "usr/lib/rabbitmq/lib/rabbitmq_server-3.*"))
	return homes
}

// InstallRabbitMQ3 unpacks Debian's packages into the cache. Installing them would need root, and
// would start a service that listens on every address.
func InstallRabbitMQ3(ctx context.Context) error {
	root, err := getRabbitMQ3Root()
	if err != nil {
		return err
	}
	marker := filepath.Join(root, ".installed")
	if fileExists(marker) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(root), os.MkdirAll(root, 0o755)); err != nil {
		return err
	}
	unpack := exec.CommandContext(ctx, "/bin/sh", "-ec", `
		apt-get download rabbitmq-server erlang-base erlang-asn1 erlang-crypto erlang-eldap erlang-inets \
			erlang-mnesia erlang-os-mon erlang-parsetools erlang-public-key erlang-runtime-tools erlang-ssl \
			erlang-syntax-tools erlang-tools erlang-xmerl
		for package in *.deb; do dpkg --extract "$package" .; rm "$package"; done`)
	unpack.Dir = root
	if _, err := captureOutput(unpack); err != nil {
		return err
	}
	if len(findRabbitMQ3Homes(root)) == 0 {
		return errors.New("the rabbitmq-server package is not version 3: expected Debian 12")
	}
	// The launcher hard-codes the package's installation directory.
	launcher := filepath.Join(root, debianErlang, "bin", "erl")
	script, err := os.ReadFile(launcher)
	if err != nil {
		return err
	}
	script = bytes.ReplaceAll(script, []byte("="+debianErlang), []byte("='"+root+debianErlang+"'"))
	if err := os.WriteFile(launcher, script, 0o755); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o644)
}
