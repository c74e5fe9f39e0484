package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// quickStartSetup is the part of the quick start that createCheckout replaces.
const quickStartSetup = "make up\ngo build ./cmd/indexrelay\n"

// TestQuickStart runs the README's quick start in one bash session. It changes only the names of the
// index and the topic, because other tests share the servers.
func TestQuickStart(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	Must(t, err)
	fixture := rabbittest.NewOnSharedBroker(t)
	_, section, _ := strings.Cut(string(readme), "\n## Quick start\n")
	section, _, _ = strings.Cut(section, "\n## ")
	if !strings.Contains(section, "```sh\n"+quickStartSetup) {
		t.Fatalf("README.md has no quick start that begins with %q", quickStartSetup)
	}
	topicID := fixture.Name + "-readme"
	section = strings.NewReplacer(quickStartSetup, "", "/products/", "/"+fixture.Name+"/", "product-events", topicID).Replace(section)
	importSection, pubSubSection, _ := strings.Cut(section, "\n### Publish through Pub/Sub\n")

	shell := startShell(t, createCheckout(t, fixture))
	shell.runCodeBlocks(importSection)

	stackDirectory, err := devserver.FindSharedDir()
	Must(t, err)
	if !strings.HasPrefix(devserver.Open(stackDirectory).Describe(devserver.PubSub), "Google's emulator") {
		testenv.ReportNotRun(t, "publishing with curl needs Google's Pub/Sub emulator, because pstest has no REST API")
		return
	}
	defer deletePubSubResource(t, "topics/"+topicID)
	defer deletePubSubResource(t, "subscriptions/"+topicID)
	shell.runCodeBlocks(pubSubSection)
}

// createCheckout returns a directory with the results of quickStartSetup: the binary, and a .stack/env
// that names an empty database and the fixture's index, collection and queue.
func createCheckout(t *testing.T, fixture *rabbittest.Fixture) (directory string) {
	t.Helper()
	directory = t.TempDir()
	binary, err := devserver.BuildIndexrelay()
	Must(t, err)
	Must(t, os.Symlink(binary, filepath.Join(directory, "indexrelay")))

	var envFile []byte
	for name, value := range fixture.WithEnv(Env{"DATABASE_URL": testenv.CreateDatabase(t), "PUBSUB_EMULATOR_HOST": testenv.PubSubHost(t)}) {
		envFile = fmt.Appendf(envFile, "%s='%s'\n", name, value)
	}
	Must(t, os.Mkdir(filepath.Join(directory, ".stack"), 0o755))
	Must(t, os.WriteFile(filepath.Join(directory, ".stack", "env"), envFile, 0o600))
	return directory
}

func deletePubSubResource(t *testing.T, path string) {
	t.Helper()
	url := "http://" + testenv.PubSubHost(t) + "/v1/projects/local/" + path
	request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, url, nil)
	Must(t, err)
	response, err := http.DefaultClient.Do(request)
	Must(t, err)
	Must(t, response.Body.Close())
}

// shellSession is a bash process that keeps its variables and background jobs between commands.
type shellSession struct {
	t          *testing.T
	stdin      io.Writer
	stdout     *bufio.Reader
	outputPath string
}

// startShell starts bash in directory, and kills its process group when the test ends or times out.
func startShell(t *testing.T, directory string) *shellSession {
	t.Helper()
	bash := exec.Command("bash")
	bash.Dir, bash.Env = directory, []string{"PATH=" + os.Getenv("PATH")}
	bash.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := bash.StdinPipe()
	Must(t, err)
	stdout, err := bash.StdoutPipe()
	Must(t, err)
	Must(t, bash.Start())

	killGroup := func() { _ = syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) } // fails only if all have exited
	timeout := time.AfterFunc(5*time.Minute, killGroup)
	t.Cleanup(func() {
		timeout.Stop()
		killGroup()
		_ = bash.Wait() // reports the signal
		if log, _ := os.ReadFile(filepath.Join(directory, ".stack", "indexrelay.log")); t.Failed() {
			t.Logf("indexrelay.log:\n%s", log)
		}
	})
	return &shellSession{t, stdin, bufio.NewReader(stdout), filepath.Join(t.TempDir(), "output")}
}

// runScript returns the script's standard output and standard error. It ends the test if bash exits.
func (s *shellSession) runScript(script string) string {
	s.t.Helper()
	_, err := fmt.Fprintf(s.stdin, "{\n%s\n} </dev/null >'%s' 2>&1; echo\n", script, s.outputPath)
	Must(s.t, err)
	_, exitErr := s.stdout.ReadString('\n')
	output, err := os.ReadFile(s.outputPath)
	if exitErr != nil || err != nil {
		s.t.Fatalf("bash exited while running:\n%s\noutput:\n%s", script, output)
	}
	return string(output)
}

// runCodeBlocks runs each sh block once, and requires all its commands to succeed. It repeats each command
// of a console block until the output equals the lines below it, because delivery is asynchronous.
func (s *shellSession) runCodeBlocks(markdown string) {
	s.t.Helper()
	checkedCount := 0
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(markdown, -1) {
		switch language, body := block[1], block[2]; language {
		case "sh":
			s.runScript("set -e\n" + body + "set +e")
		case "console":
			for _, example := range regexp.MustCompile(`(?m)^\$ `).Split(body, -1)[1:] {
				command, expected, _ := strings.Cut(example, "\n")
				s.waitForOutput(command, expected)
				checkedCount++
			}
		default:
			s.t.Fatalf("the quick start has a code block in language %q: expected sh or console", language)
		}
	}
	if checkedCount == 0 {
		s.t.Fatal("a section of the quick start has no console block with expected output")
	}
}

func (s *shellSession) waitForOutput(command, expected string) {
	s.t.Helper()
	previous := ""
	testenv.WaitUntil(s.t, fmt.Sprintf("%s prints %q", command, expected), func() bool {
		actual := strings.TrimSpace(s.runScript(command))
		if actual != previous {
			s.t.Logf("%s printed %q", command, actual)
			previous = actual
		}
		return actual == strings.TrimSpace(expected)
	})
}
