package deploy

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"indexrelay/document"
	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

func TestChart_PassesLint(t *testing.T) {
	t.Parallel()
	runTool(t, devserver.Helm, t.TempDir(), "lint", "--strict", chartDir)
}

func TestChart_IsolatesCredentialsPerProcess(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, "")
	for name, expected := range map[string]string{
		"Job indexrelay-migration":                "owner",
		"Deployment indexrelay-console":           "operator",
		"Deployment indexrelay-ingester":          "ingester /var/run/google/credentials.json",
		"Deployment indexrelay-worker-opensearch": "worker password",
		"Deployment indexrelay-worker-qdrant":     "worker key",
	} {
		kind, name, _ := strings.Cut(name, " ")
		env := objects.resolveContainer(t, objects.getObject(t, kind, name)).env
		got := env["DATABASE_URL"] + " " + env["GOOGLE_APPLICATION_CREDENTIALS"] + env["OPENSEARCH_PASSWORD"] + env["QDRANT_API_KEY"]
		Equal(t, name, strings.TrimSpace(got), expected)
	}
	Equal(t, "Secrets that the chart creates", len(objects.listObjects("Secret")), 0)
}

func TestChart_DeploymentsHaveDisruptionBudgetAndAreScraped(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, "")
	monitor := objects.getObject(t, "PodMonitor", "indexrelay")
	Equal(t, "the group that Azure Monitor watches", monitor.APIVersion, "azmonitoring.coreos.com/v1")
	Equal(t, "Deployments", len(objects.listObjects("Deployment")), 4)
	for _, deployment := range objects.listObjects("Deployment") {
		name := deployment.Metadata.Name
		Equal(t, "pods of the Deployment", objects.matchWorkloads(t, deployment), name)
		Equal(t, "pods of the budget", objects.matchWorkloads(t, objects.getObject(t, "PodDisruptionBudget", name)), name)
		if name != "indexrelay-console" {
			AssertContains(t, objects.matchWorkloads(t, monitor), name)
			Equal(t, "the scraped port", monitor.Spec.PodMetricsEndpoints[0].Port, deployment.decodePod(t).Spec.Containers[0].Ports[0].Name)
		}
	}
}

func TestChart_PassesSettingsUnchanged(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, `
defaults:
  settings: {LOG_LEVEL: debug, LOG_FORMAT: json, OPENSEARCH_ACCEPT_LOSS: true, LEASE: 5s}
workers:
  qdrant: {enabled: false}
  opensearch:
    replicas: 0
    autoscaling: {enabled: false}
    settings:
      LOG_LEVEL: warn
      LEASE: null
      OPENSEARCH_ACCEPT_LOSS: false
      OPENSEARCH_FIELDS: [product_name, tags]
      LARGE: 134217728
      FRACTION: 0.25
      TEXT: "a: \"b\" # {{ c }} $$ $(HTTP_ADDR) \\ é\n---\n"
`)
	worker := objects.getObject(t, "Deployment", "indexrelay-worker-opensearch")
	env := objects.resolveContainer(t, worker).env
	for name, expected := range (Env{
		"LOG_LEVEL": "warn", "LOG_FORMAT": "json", "LEASE": "", "OPENSEARCH_ACCEPT_LOSS": "false",
		"OPENSEARCH_FIELDS": "product_name,tags", "LARGE": "134217728", "FRACTION": "0.25",
		"TEXT": "a: \"b\" # {{ c }} $$ $(HTTP_ADDR) \\ é\n---\n",
	}) {
		Equal(t, name, env[name], expected)
	}
	Equal(t, "replicas", *worker.Spec.Replicas, 0)
	Equal(t, "the ingester's LOG_LEVEL", objects.resolveContainer(t, objects.getObject(t, "Deployment", "indexrelay-ingester")).env["LOG_LEVEL"], "debug")
	Equal(t, "Deployments", len(objects.listObjects("Deployment")), 3)
	Equal(t, "ScaledObjects", len(objects.listObjects("ScaledObject")), 0)
}

func TestChart_ConsoleInheritsIngesterFormat(t *testing.T) {
	t.Parallel()
	format := Env{}
	for field := range reflect.TypeFor[document.Format]().Fields() {
		format[field.Tag.Get("env")] = field.Name
	}
	settings, err := json.Marshal(format)
	Must(t, err)
	objects := renderChart(t, fmt.Sprintf("ingester: {settings: %s}", settings))
	env := objects.resolveContainer(t, objects.getObject(t, "Deployment", "indexrelay-console")).env
	delete(env, "DATABASE_URL")
	Equal(t, "the console's settings", fmt.Sprint(env), fmt.Sprint(format))
}

func TestChart_ErrorNamesInvalidValue(t *testing.T) {
	t.Parallel()
	for values, expected := range map[string]string{
		"ingestor: {replicas: 3}":                           "ingestor",
		"ingester: {replica: 3}":                            "replica",
		"workers: {second: {replicas: 1}}":                  "kind",
		`workers: {qdrant: {sink: "x' OR true --"}}`:        "/workers/qdrant/sink",
		"defaults: {sink: shared}":                          "/defaults/sink",
		"defaults: {settings: {SINK_NAME: shared}}":         "use workers.NAME.sink",
		"defaults: {settings: {DATABASE_URL: postgres}}":    "use databaseSecret",
		"defaults: {autoscaling: {minReplicas: 0}}":         "minReplicas",
		"defaults: {autoscaling: {minReplicas: 9}}":         "above maxReplicas",
		"google: {workloadIdentityProvider: providers/aks}": "workloadIdentityProvider",
	} {
		_, stderr, err := devserver.Helm.Run(t.Context(), t.TempDir(), newHelmTemplateArgs(t, values)...)
		Equal(t, values+" is rejected", err != nil, true)
		AssertContains(t, stderr, expected)
	}
}

func TestChart_KEDAScalesEachWorkerOnItsBacklog(t *testing.T) {
	t.Parallel()
	objects := renderChart(t, "workers: {qdrant: {sink: qdrant_v2}}")
	Equal(t, "ScaledObjects", len(objects.listObjects("ScaledObject")), 2)
	for _, scaled := range objects.listObjects("ScaledObject") {
		worker := objects.getObject(t, "Deployment", scaled.Spec.ScaleTargetRef.Name)
		Equal(t, "replicas, which an upgrade would reset", worker.Spec.Replicas, nil)
		trigger := scaled.Spec.Triggers[0]
		login := objects.getObject(t, "TriggerAuthentication", trigger.AuthenticationRef.Name).Spec.SecretTargetRef
		Equal(t, "KEDA's login", fmt.Sprint(login), "[{connection indexrelay-database monitor}]")
		Equal(t, "rows for each replica", trigger.Metadata.TargetQueryValue, "20000")
		checkBacklogQuery(t, trigger.Metadata.Query, objects.resolveContainer(t, worker).env["SINK_NAME"])
	}
}
