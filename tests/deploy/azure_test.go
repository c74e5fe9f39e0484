package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

const (
	azureDir      = "../../deploy/azure"
	azureClientID = "11111111-2222-3333-4444-555555555555"
)

// azureApp is the output of the Bicep functions for one process.
type azureApp struct {
	Process struct {
		Args       []string
		Federated  bool
		ScaleRules []struct {
			Custom struct {
				Metadata struct{ Query string }
				Auth     []struct{ TriggerParameter, SecretRef string }
			}
		}
	}
	Env     []struct{ Name, Value, SecretRef string }
	Secrets []struct{ Name, KeyVaultURL string }
}

// azureExample is testdata/evaluate.bicepparam's result: the migration, the ingester, then the workers.
type azureExample struct {
	Apps                                []azureApp
	Google, GoogleAsAccount, Prometheus string
}

// copyDeployDir copies deploy/, including the chart, and returns the path of azure/ in the copy.
func copyDeployDir(t *testing.T) string {
	root := t.TempDir()
	Must(t, os.CopyFS(root, os.DirFS(filepath.Dir(azureDir))))
	return filepath.Join(root, "azure")
}

// buildParams validates a parameters file and its template against Azure's resource types.
func buildParams(t *testing.T, path string) string {
	var built struct{ ParametersJSON string }
	Must(t, json.Unmarshal([]byte(runTool(t, devserver.Bicep, t.TempDir(), "build-params", path, "--stdout", "--no-restore")), &built))
	return built.ParametersJSON
}

var exampleCache struct {
	sync.Mutex
	example azureExample
}

// evaluateExample runs Bicep once for all tests.
func evaluateExample(t *testing.T) azureExample {
	exampleCache.Lock()
	defer exampleCache.Unlock()
	if exampleCache.example.Apps == nil {
		dir := copyDeployDir(t)
		Must(t, os.CopyFS(dir, os.DirFS("testdata/azure")))
		writeFile(t, filepath.Join(dir, "example.json"), buildParams(t, filepath.Join(dir, "example.bicepparam")))
		var result struct {
			Parameters struct{ Result struct{ Value azureExample } }
		}
		Must(t, json.Unmarshal([]byte(buildParams(t, filepath.Join(dir, "evaluate.bicepparam"))), &result))
		exampleCache.example = result.Parameters.Result.Value
	}
	return exampleCache.example
}

// getSecretName returns the Key Vault name of one of the app's secrets.
func (a azureApp) getSecretName(t *testing.T, ref string) string {
	for _, secret := range a.Secrets {
		if secret.Name == ref {
			return strings.TrimPrefix(secret.KeyVaultURL, "vault/secrets/")
		}
	}
	t.Fatalf("%v has no secret %s", a.Process.Args, ref)
	return ""
}

// resolveContainer adds what app.bicep sets for every app, because Bicep cannot evaluate a resource offline.
func (a azureApp) resolveContainer(t *testing.T, googleFile string) container {
	c := container{args: a.Process.Args, env: Env{}}
	for _, variable := range a.Env {
		if c.env[variable.Name] = variable.Value; variable.SecretRef != "" {
			c.env[variable.Name] = a.getSecretName(t, variable.SecretRef)
		}
	}
	if a.Process.Federated {
		c.files = map[string]string{"/var/run/google/credentials.json": googleFile}
	}
	if c.args[0] != "migrate" {
		c.port, c.probes = 8080, []string{"/healthz"}
	}
	return c
}

func TestContainerApps_RunPipeline(t *testing.T) {
	t.Parallel()
	example := evaluateExample(t)
	var containers []container
	var roles []string
	for _, app := range example.Apps {
		c := app.resolveContainer(t, example.Google)
		containers, roles = append(containers, c), append(roles, c.env["DATABASE_URL"])
	}
	Equal(t, "secrets", strings.Join(roles, " "), "database-owner database-ingester database-worker database-worker")
	assertPipelineRuns(t, New(t), containers, newTokenServer(t).newReplicaEnv("header"))
}

func TestContainerApps_ScaleEachWorkerOnItsBacklog(t *testing.T) {
	t.Parallel()
	for _, worker := range evaluateExample(t).Apps[2:] {
		rule := worker.Process.ScaleRules[0].Custom
		Equal(t, "the rule's login", rule.Auth[0].TriggerParameter+" "+worker.getSecretName(t, rule.Auth[0].SecretRef), "connection database-worker")
		checkBacklogQuery(t, rule.Metadata.Query, worker.resolveContainer(t, "").env["SINK_NAME"])
	}
}

func TestContainerApps_PrometheusConfigIsValid(t *testing.T) {
	t.Parallel()
	promtool := testenv.FindPromtool(t)
	// Debian's promtool is older than the azuread section, so that part is only compared.
	const login = `"azuread":{"cloud":"AzurePublic","managed_identity":{"client_id":"` + azureClientID + `"}},`
	config := evaluateExample(t).Prometheus
	AssertContains(t, config, login)
	file := writeFile(t, filepath.Join(t.TempDir(), "prometheus.yml"), strings.Replace(config, login, "", 1))
	if out, err := exec.CommandContext(t.Context(), promtool, "check", "config", "--agent", file).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestBicep_ReportsUnknownField(t *testing.T) {
	t.Parallel()
	app := filepath.Join(copyDeployDir(t), "app.bicep")
	writeFile(t, app, strings.Replace(readFile(t, app), "volumeName:", "volume:", 1))
	_, stderr, err := devserver.Bicep.Run(t.Context(), t.TempDir(), "build", app, "--stdout", "--no-restore")
	Must(t, err) // Bicep only warns, and runTool fails on a warning
	AssertContains(t, stderr, `The property "volume" is not allowed on objects of type "VolumeMount"`)
}
