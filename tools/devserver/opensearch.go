package devserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const (
	openSearchVersion = "3.5.0"
	openSearchHeap    = "OPENSEARCH_JAVA_OPTS=-Xms1g -Xmx1g"
)

// OpenSearch is a single node without the security plugin. With takes
// opensearch.yml settings.
var OpenSearch = Kind{
	name:      "opensearch",
	envName:   "OPENSEARCH_URL",
	formatURL: formatHTTPURL,
	prepare:   prepareOpenSearch,
	checkReady: func(ctx context.Context, url string) error {
		// Status yellow means that every primary shard has recovered after a restart.
		status, reply, err := CallOpenSearch(ctx, url, http.MethodGet, "/_cluster/health?wait_for_status=yellow&timeout=2s", "")
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("status %d: %s", status, reply)
		}
		return err
	},
}

func prepareOpenSearch(ctx context.Context, inst instance) (launchSpec, error) {
	settings := map[string]string{
		"discovery.type": "single-node",
		// A developer's disk is often over the watermarks, which block writes.
		"cluster.routing.allocation.disk.threshold_enabled": "false",
	}
	maps.Copy(settings, inst.settings)

	prefix, err := installPackage(ctx, inst.progress, "opensearch", openSearchVersion)
	if errors.Is(err, errNoMicromamba) {
		return container{
			image: "opensearchproject/opensearch:" + openSearchVersion, port: 9200,
			env: append(formatKeyValues(settings), openSearchHeap, "DISABLE_SECURITY_PLUGIN=true", "DISABLE_INSTALL_DEMO_CONFIG=true"),
		}.createAsCondaFallback(ctx, inst)
	}
	if err != nil {
		return launchSpec{}, err
	}

	home := filepath.Join(prefix, "libexec", "opensearch")
	if err := createOpenSearchDirs(home, inst.dataDir); err != nil {
		return launchSpec{}, err
	}
	settings["network.host"] = "127.0.0.1"
	settings["http.port"] = strconv.Itoa(inst.port)
	settings["transport.port"] = "0"
	settings["path.data"] = filepath.Join(inst.dataDir, "data")
	settings["path.logs"] = filepath.Join(inst.dataDir, "logs")
	return launchSpec{
		Description: "OpenSearch " + openSearchVersion,
		Command:     append([]string{filepath.Join(home, "bin", "opensearch")}, repeatFlag("-E", formatKeyValues(settings))...),
		Env: []string{
			openSearchHeap,
			"OPENSEARCH_JAVA_HOME=" + filepath.Join(prefix, "lib", "jvm"),
			"OPENSEARCH_PATH_CONF=" + filepath.Join(inst.dataDir, "config"),
			"OPENSEARCH_TMPDIR=" + filepath.Join(inst.dataDir, "tmp"),
		},
		Unprivileged: true,
		StopSignal:   syscall.SIGTERM,
	}, nil
}

// createOpenSearchDirs copies the node's configuration to dataDir, so that the node writes
// nothing to the installation that all stacks share.
func createOpenSearchDirs(home, dataDir string) error {
	config := filepath.Join(dataDir, "config")
	err := errors.Join(
		os.MkdirAll(filepath.Join(home, "plugins"), 0o755), // required, but not in the package
		os.Mkdir(filepath.Join(dataDir, "logs"), 0o755),
		os.Mkdir(filepath.Join(dataDir, "tmp"), 0o755),
		os.CopyFS(config, os.DirFS(filepath.Join(home, "config"))),
	)
	if err != nil {
		return err
	}
	path := filepath.Join(config, "jvm.options")
	options, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	rewritten := strings.NewReplacer("=logs/", "="+dataDir+"/logs/", "HeapDumpPath=data", "HeapDumpPath="+dataDir).Replace(string(options))
	return os.WriteFile(path, []byte(rewritten), 0o644)
}

// CallOpenSearch sends one JSON request to the server at url and returns the status and response body.
func CallOpenSearch(ctx context.Context, url, method, path, body string) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url+"/"+strings.TrimPrefix(path, "/"), strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}
