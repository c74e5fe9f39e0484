package devserver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// listListenAddresses returns the addresses on which pids listen, in the format of /proc/net/tcp.
func listListenAddresses(t *testing.T, pids []int) (addresses []string) {
	sockets := map[string]bool{}
	for _, pid := range pids {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(descriptor)
			sockets[target] = true
		}
	}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, err := os.ReadFile(table)
		if !os.IsNotExist(err) {
			requireNoError(t, err)
		}
		for line := range strings.Lines(string(text)) {
			const local, state, inode, listen = 1, 3, 9, "0A"
			if fields := strings.Fields(line); fields[state] == listen && sockets["socket:["+fields[inode]+"]"] {
				addresses = append(addresses, fields[local])
			}
		}
	}
	return addresses
}

func TestRabbitMQ_ListensOnLoopbackAndOwnsEpmd(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		testenv.SkipAndReport(t, "it reads Linux's /proc")
	}
	s := startStack(t, t.TempDir(), devserver.RabbitMQ)
	// Stop and Kill terminate these processes, so an epmd among them is not leaked.
	addresses := listListenAddresses(t, s.PIDs(devserver.RabbitMQ))
	if len(addresses) < 3 {
		t.Errorf("expected AMQP, distribution and epmd among the server's listeners, got %v", addresses)
	}
	for _, address := range addresses {
		if !strings.HasPrefix(address, "0100007F:") && !strings.HasPrefix(address, "00000000000000000000000001000000:") {
			t.Errorf("%s is not loopback", address)
		}
	}
}
