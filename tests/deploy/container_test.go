package deploy

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"indexrelay/internal/telemetry"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// container is one invocation of the image, from any of the deployment files.
type container struct {
	args []string
	env  Env
	// files maps each mounted path to its content.
	files map[string]string
	// port is the port on which the platform requests the paths in probes.
	port   int
	probes []string
}

// runTool runs a tool that must succeed without a warning, and returns its output.
func runTool(t *testing.T, tool devserver.Tool, home string, args ...string) string {
	t.Helper()
	stdout, stderr, err := tool.Run(t.Context(), home, args...)
	if err != nil || stderr != "" {
		t.Fatalf("%s: error %v\n%s%s", strings.Join(args, " "), err, stdout, stderr)
	}
	return stdout
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}

// listUnknownSettings returns the variables that the command does not declare, and would silently ignore.
func (c container) listUnknownSettings(t *testing.T) (unknown []string) {
	t.Helper()
	help, stderr, code := testenv.Run(t, nil, append([]string{"--help"}, c.args...)...)
	if code != 0 {
		t.Fatalf("indexrelay %v: %s", c.args, stderr)
	}
	for name := range c.env {
		readByGoogle := name == "PUBSUB_EMULATOR_HOST" || name == "GOOGLE_APPLICATION_CREDENTIALS"
		if !readByGoogle && !strings.Contains(help, "($"+name+")") {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

var (
	googleHost = regexp.MustCompile(`https://(sts|iamcredentials)\.googleapis\.com`)
	anyURL     = regexp.MustCompile(`\w+://[^"\s]*`)
	localURL   = regexp.MustCompile(`^\w+://([^@/]*@)?127\.0\.0\.1:`)
)

// mountFiles writes c.files under a temporary directory, and returns c.env with its paths rewritten.
// Google's URLs are replaced by the token server's. Any other non-loopback host fails the test.
func (c container) mountFiles(t *testing.T, tokens *tokenServer) Env {
	t.Helper()
	root := t.TempDir()
	rewriteForTest := func(text string) string {
		for path := range c.files {
			text = strings.ReplaceAll(text, path, root+path)
		}
		text = googleHost.ReplaceAllString(text, tokens.URL+"/$1")
		for _, url := range anyURL.FindAllString(text, -1) {
			if !localURL.MatchString(url) {
				t.Fatalf("indexrelay %v would reach %s", c.args, url)
			}
		}
		return text
	}
	for path, text := range c.files {
		writeFile(t, root+path, rewriteForTest(text))
	}
	env := Env{}
	for name, value := range c.env {
		env[name] = rewriteForTest(value)
	}
	return env
}

// start runs the container's command against the fixture's servers. It overrides only the
// settings that the container defines, so a missing setting stays missing.
func (c container) start(t *testing.T, r *Fixture, platform Env) (process *devserver.Process, addr string) {
	t.Helper()
	if unknown := c.listUnknownSettings(t); unknown != nil {
		t.Errorf("indexrelay %v has no settings %v", c.args, unknown)
	}
	c.env = maps.Clone(c.env)
	for name, value := range r.WithEnv(Env{"PUBSUB_EMULATOR_HOST": testenv.PubSubHost(t)}) {
		// Tests share the sinks, so none may use the default index or collection.
		if _, has := c.env[name]; has || value == r.Name {
			c.env[name] = value
		}
	}
	port, err := devserver.FindFreePort()
	Must(t, err)
	addr = fmt.Sprint("127.0.0.1:", port)
	c.env["CONSOLE_ADDR"] = addr
	if len(c.probes) > 0 {
		Equal(t, "HTTP_ADDR", c.env["HTTP_ADDR"], fmt.Sprint(":", c.port))
		c.env["HTTP_ADDR"] = addr
	}
	maps.Copy(c.env, platform)
	return testenv.Start(t, c.mountFiles(t, newTokenServer(t)), c.args...), addr
}

// assertPipelineRuns runs the containers on an empty database, waiting for the migration, and checks
// that they pass their probes, deliver a product to both sinks and shut down gracefully.
func assertPipelineRuns(t *testing.T, r *Fixture, containers []container, platform Env) {
	t.Helper()
	Exec(t, r.DB, "DROP SCHEMA relay CASCADE")
	var services []*devserver.Process
	for _, c := range containers {
		process, addr := c.start(t, r, platform)
		switch c.args[0] {
		case "migrate":
			Equal(t, "exit code of the migration", process.Wait(), 0)
			continue
		case "console":
			c.probes = []string{"/"}
		}
		services = append(services, process)
		for _, path := range c.probes {
			testenv.WaitUntil(t, fmt.Sprint(c.args, " responds to ", path), func() bool {
				return telemetry.Probe(t.Context(), "http://"+addr+path) == nil
			})
		}
	}
	r.WaitForCondition("to_regclass('relay.sink_lag') IS NOT NULL")
	r.Publish(Upsert(1, 1, "lamp"))
	r.WaitForDrain()
	r.ExpectName(1, "lamp")
	for _, process := range services {
		Must(t, process.Signal(syscall.SIGTERM))
	}
	for _, process := range services {
		Equal(t, "exit code after SIGTERM", process.Wait(), 0)
	}
}
