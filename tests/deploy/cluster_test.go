package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

// No controller runs, so the namespace's default service account is created here.
const namespace = `
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: search}
`

// cluster is a real API server with a namespace at the restricted level.
type cluster struct{ home string }

func newCluster(t *testing.T) cluster {
	c := cluster{t.TempDir()}
	servers, err := devserver.UpKubernetes(t.Context(), c.home)
	Must(t, err)
	t.Cleanup(func() { Must(t, servers.Down(context.Background())) })
	runTool(t, devserver.Kubectl, c.home, newCreateArgs(t, namespace)...)
	return c
}

func newCreateArgs(t *testing.T, manifests ...string) []string {
	file := writeFile(t, filepath.Join(t.TempDir(), "objects.yaml"), strings.Join(manifests, "\n---\n"))
	return []string{"create", "--namespace=search", "--validate=strict", "--filename=" + file}
}

// formatPod returns the pod that a controller would create. Pod Security only warns about a workload, but rejects its pods.
func formatPod(t *testing.T, workload object) string {
	var template struct{ Spec json.RawMessage }
	Must(t, json.Unmarshal(workload.Spec.Template, &template))
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"}, "spec": %s}`, template.Spec)
}

func TestChart_OnRestrictedCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// The server has neither KEDA's kinds nor a PodMonitor, and no controller to complete a hook's Job.
	install := func(t *testing.T, name string, flags ...string) {
		runTool(t, devserver.Helm, c.home, append([]string{"upgrade", "--install", name, chartDir, "--namespace=search", "--no-hooks"}, flags...)...)
	}
	install(t, "indexrelay", "--values="+aksValues, "--set=podMonitor.enabled=false,defaults.autoscaling.enabled=false")
	runTool(t, devserver.Kubectl, c.home, newCreateArgs(t, runTool(t, devserver.Helm, c.home, "get", "hooks", "indexrelay", "--namespace=search"))...)

	var stored struct{ Items release }
	Must(t, json.Unmarshal([]byte(runTool(t, devserver.Kubectl, c.home, "get", "jobs,deployments,configmaps", "--namespace=search", "--output=json")), &stored))
	workloads := stored.Items.listObjects("Job", "Deployment")
	Equal(t, "workloads", len(workloads), 5)

	t.Run("AdmitsEveryPod", func(t *testing.T) {
		var pods []string
		for _, workload := range workloads {
			pods = append(pods, formatPod(t, workload))
		}
		Equal(t, "pods", strings.Count(runTool(t, devserver.Kubectl, c.home, newCreateArgs(t, pods...)...), "created"), len(workloads))
	})

	t.Run("RejectsRootPod", func(t *testing.T) {
		job := renderChart(t, "defaults: {podSecurityContext: {runAsNonRoot: false, runAsUser: 0}}").listObjects("Job")[0]
		_, stderr, err := devserver.Kubectl.Run(t.Context(), c.home, newCreateArgs(t, formatPod(t, job))...)
		Equal(t, "rejected", err != nil, true)
		AssertContains(t, stderr, `is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true`)
	})

	t.Run("RejectsUnknownField", func(t *testing.T) {
		job := renderChart(t, "defaults: {resources: {limts: {memory: 1Gi}}}").listObjects("Job")[0]
		_, stderr, err := devserver.Kubectl.Run(t.Context(), c.home, newCreateArgs(t, job.text)...)
		Equal(t, "rejected", err != nil, true)
		AssertContains(t, stderr, `unknown field "spec.template.spec.containers[0].resources.limts"`)
	})

	t.Run("AcceptsLongestReleaseNameAndEveryOption", func(t *testing.T) {
		name := strings.Repeat("n", 53)
		install(t, name)
		install(t, name, "--values=testdata/every-option.yaml")
	})

	t.Run("RunsPipeline", func(t *testing.T) {
		var containers []container
		for _, workload := range workloads {
			containers = append(containers, stored.Items.resolveContainer(t, workload))
		}
		assertPipelineRuns(t, New(t), containers, nil)
	})
}
