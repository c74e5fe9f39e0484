package devserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// StartRabbitMQCluster adds a cluster of size nodes to the stack, and returns the nodes.
func (s *Stack) StartRabbitMQCluster(ctx context.Context, size int) ([]Kind, error) {
	// The nodes share one epmd, which must outlive any of them.
	var epmdPort int
	epmd := Kind{
		name: "epmd", envName: "EPMD_ADDR", formatURL: func(addr string) string { return addr },
		prepare: func(ctx context.Context, inst instance) (launchSpec, error) {
			node, err := installRabbitNode(ctx, inst)
			epmdPort = inst.port
			return launchSpec{
				Description: "Erlang's port mapper",
				Command:     []string{filepath.Join(node.erlangBin, "epmd"), "-address", "127.0.0.1", "-port", strconv.Itoa(inst.port)},
				StopSignal:  syscall.SIGKILL,
			}, err
		},
		checkReady: checkTCPConnection,
	}
	if err := s.Start(ctx, epmd); err != nil {
		return nil, err
	}
	cookie := rand.Text()
	nodes := make([]Kind, size)
	for i := range nodes {
		name := fmt.Sprint("rabbitmq", i)
		nodes[i] = newRabbitKind(name, func(ctx context.Context, inst instance) (launchSpec, error) {
			node, err := installRabbitNode(ctx, inst)
			if err != nil {
				return launchSpec{}, err
			}
			if err := os.WriteFile(filepath.Join(inst.dataDir, ".erlang.cookie"), []byte(cookie), 0o400); err != nil {
				return launchSpec{}, err
			}
			node.name, node.epmdPort = name, epmdPort
			node.settings = map[string]string{"cluster_formation.peer_discovery_backend": "classic_config"}
			for peer := range i + 1 {
				node.settings[fmt.Sprint("cluster_formation.classic_config.nodes.", peer+1)] = fmt.Sprintf("rabbitmq%d@localhost", peer)
			}
			return node.prepare(inst)
		})
		// Start the nodes sequentially, so that each joins the earlier ones.
		if err := s.Start(ctx, nodes[i]); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}
