package deploy

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

type composeService struct {
	Build       *struct{}
	Command     []string
	Environment Env
	Profiles    []string
	Healthcheck struct{ Test []string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
		Target int
	}
}

// loadComposeServices returns the services of every profile, as parsed by Compose.
func loadComposeServices(t *testing.T) map[string]composeService {
	var project struct{ Services map[string]composeService }
	config := runTool(t, devserver.Compose, t.TempDir(),
		"--file=../../docker-compose.yml", "--env-file="+os.DevNull, "--profile=*", "config", "--format=json")
	Must(t, json.Unmarshal([]byte(strings.ReplaceAll(config, "$$", "$")), &project))
	return project.Services
}

// matchDockerfileLine returns the first capture group of the Dockerfile line that matches pattern.
func matchDockerfileLine(t *testing.T, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + pattern + `$`).FindStringSubmatch(readFile(t, "../../Dockerfile"))
	if match == nil {
		t.Fatalf("the Dockerfile has no line that matches %s", pattern)
	}
	return match[1]
}

func (s composeService) resolveContainer(t *testing.T) container {
	c := container{args: s.Command, env: s.Environment, probes: []string{"/healthz"}}
	c.env["HTTP_ADDR"] = matchDockerfileLine(t, `ENV HTTP_ADDR=(.*)`)
	c.port, _ = strconv.Atoi(matchDockerfileLine(t, `EXPOSE (\d+)`))
	return c
}

func TestCompose_RunsPipeline(t *testing.T) {
	t.Parallel()
	var containers []container
	for _, service := range loadComposeServices(t) {
		if service.Build != nil && service.Profiles == nil {
			containers = append(containers, service.resolveContainer(t))
		}
	}
	assertPipelineRuns(t, New(t), containers, nil)
}

func TestCompose_UsesKnownSettingsAndHostsAndLoopbackPorts(t *testing.T) {
	t.Parallel()
	services := loadComposeServices(t)
	served := map[string]bool{}
	for name, service := range services {
		for _, port := range service.Ports {
			Equal(t, name+" is published on", port.HostIP, "127.0.0.1")
			served[fmt.Sprint(name, ":", port.Target)] = true
		}
	}
	for name, service := range services {
		if service.Build == nil {
			continue
		}
		Equal(t, "unknown settings of "+name, fmt.Sprint(container{args: service.Command, env: service.Environment}.listUnknownSettings(t)), "[]")
		if service.Environment["PUBSUB_SUBSCRIPTION_ID"] != "" && service.Environment["PUBSUB_EMULATOR_HOST"] == "" {
			t.Errorf("%s would reach Google, not the emulator", name)
		}
		for setting, value := range service.Environment {
			if setting == "PUBSUB_EMULATOR_HOST" {
				value = "//" + value
			}
			if address, err := url.Parse(value); err == nil && address.Host != "" && !served[address.Host] {
				t.Errorf("%s of %s: no service listens on %s", setting, name, address.Host)
			}
		}
	}
}

func TestListUnknownSettings_ReportsMisspeltName(t *testing.T) {
	t.Parallel()
	c := container{args: []string{"worker", "qdrant"}, env: Env{"QDRANT_URL": "", "QDRANT_COLLECTION": ""}}
	Equal(t, "unknown settings", fmt.Sprint(c.listUnknownSettings(t)), "[QDRANT_COLLECTION]")
}

func TestDockerfile_MatchesRepository(t *testing.T) {
	t.Parallel()
	AssertContains(t, readFile(t, "../../go.mod"), "\ngo "+matchDockerfileLine(t, `FROM golang:([\d.]+)-.*`)+"\n")
	AssertContains(t, readFile(t, chartDir+"/values.yaml"), "runAsUser: "+matchDockerfileLine(t, `USER (\d+):.*`)+"\n")

	// The linker ignores a variable that does not exist.
	variable := matchDockerfileLine(t, `RUN .* -X indexrelay/internal/buildinfo\.(\w+)=\$VERSION.*`)
	AssertContains(t, readFile(t, "../../internal/buildinfo/buildinfo.go"), "\nvar "+variable+" string\n")

	var healthcheck []string
	Must(t, json.Unmarshal([]byte(matchDockerfileLine(t, `HEALTHCHECK .* CMD (.*)`)), &healthcheck))
	Equal(t, "Compose's health check", fmt.Sprint(loadComposeServices(t)["ingester"].Healthcheck.Test[1:]), fmt.Sprint(healthcheck))
	c := container{args: healthcheck[1:], env: Env{"HTTP_ADDR": ""}}
	Equal(t, "unknown settings of the health check", len(c.listUnknownSettings(t)), 0)
}
