package deploy

import (
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	. "indexrelay/tests/relaytest"
	"indexrelay/tools/devserver"
)

const (
	chartDir  = "../../deploy/helm/indexrelay"
	aksValues = "../../deploy/helm/aks-values.yaml"
)

type objectRef struct{ Name string }

// object has the fields that the tests read, of every kind that the chart creates.
type object struct {
	text string

	APIVersion string
	Kind       string
	Metadata   objectRef
	Data       map[string]string
	Spec       struct {
		Replicas            *int
		Selector            struct{ MatchLabels map[string]string }
		Template            json.RawMessage
		PodMetricsEndpoints []struct{ Port, Path string }
		ScaleTargetRef      objectRef
		SecretTargetRef     []struct{ Parameter, Name, Key string }
		Triggers            []struct {
			AuthenticationRef objectRef
			Metadata          struct{ Query, TargetQueryValue string }
		}
	}
}

type probe struct{ HTTPGet struct{ Path, Port string } }

type pod struct {
	Metadata struct{ Labels map[string]string }
	Spec     struct {
		ServiceAccountName string
		EnableServiceLinks *bool
		Volumes            []struct {
			Name      string
			Projected struct {
				Sources []struct {
					ConfigMap           *objectRef
					ServiceAccountToken *struct{ Path, Audience string }
				}
			}
		}
		Containers []struct {
			Args []string
			Env  []struct {
				Name, Value string
				ValueFrom   *struct{ SecretKeyRef struct{ Name, Key string } }
			}
			EnvFrom      []struct{ SecretRef objectRef }
			VolumeMounts []struct{ Name, MountPath string }
			Ports        []struct {
				Name          string
				ContainerPort int
			}
			LivenessProbe, ReadinessProbe *probe
		}
	}
}

// secrets are the Secrets that docs/deployment.md tells the user to create. Each URL is its role's name.
var secrets = map[string]Env{
	"indexrelay-database":   {"owner": "owner", "ingester": "ingester", "worker": "worker", "operator": "operator", "monitor": "monitor"},
	"indexrelay-opensearch": {"OPENSEARCH_USER": "user", "OPENSEARCH_PASSWORD": "password"},
	"indexrelay-qdrant":     {"QDRANT_API_KEY": "key"},
}

type release []object

func newHelmTemplateArgs(t *testing.T, values string) []string {
	file := writeFile(t, filepath.Join(t.TempDir(), "values.yaml"), values)
	return []string{"template", "indexrelay", chartDir, "--namespace=search", "--values=" + aksValues, "--values=" + file}
}

// renderChart returns the objects of the AKS example, overridden by values.
func renderChart(t *testing.T, values string) release {
	t.Helper()
	return parseManifests(t, runTool(t, devserver.Helm, t.TempDir(), newHelmTemplateArgs(t, values)...))
}

func parseManifests(t *testing.T, manifests string) (objects release) {
	t.Helper()
	for _, text := range regexp.MustCompile(`(?m)^---$`).Split(manifests, -1) {
		o := object{text: text}
		if Must(t, yaml.Unmarshal([]byte(text), &o)); o.Kind != "" {
			objects = append(objects, o)
		}
	}
	return objects
}

func (r release) listObjects(kinds ...string) (found release) {
	for _, kind := range kinds {
		found = append(found, slices.DeleteFunc(slices.Clone(r), func(o object) bool { return o.Kind != kind })...)
	}
	return found
}

func (r release) getObject(t *testing.T, kind, name string) object {
	t.Helper()
	i := slices.IndexFunc(r, func(o object) bool { return o.Kind == kind && o.Metadata.Name == name })
	if i < 0 {
		t.Fatalf("there is no %s %s", kind, name)
	}
	return r[i]
}

// matchWorkloads returns the names of the workloads whose pods match the selector of owner.
func (r release) matchWorkloads(t *testing.T, owner object) string {
	var names []string
	for _, workload := range r.listObjects("Deployment", "Job") {
		labels := workload.decodePod(t).Metadata.Labels
		merged := maps.Clone(labels)
		if maps.Copy(merged, owner.Spec.Selector.MatchLabels); maps.Equal(merged, labels) {
			names = append(names, workload.Metadata.Name)
		}
	}
	return strings.Join(names, " ")
}

func (o object) decodePod(t *testing.T) (p pod) {
	t.Helper()
	Must(t, json.Unmarshal(o.Spec.Template, &p))
	return p
}

// resolveContainer resolves the variables, the volumes and the probes, as a kubelet does.
func (r release) resolveContainer(t *testing.T, workload object) container {
	t.Helper()
	spec := workload.decodePod(t).Spec
	main := spec.Containers[0]
	c := container{args: main.Args, env: Env{}, files: map[string]string{}}
	if spec.EnableServiceLinks == nil || *spec.EnableServiceLinks {
		c.env["QDRANT_PORT"] = "tcp://127.0.0.1:6333" // from a Service named qdrant
	}
	for _, from := range main.EnvFrom {
		maps.Copy(c.env, secrets[from.SecretRef.Name])
	}
	for _, variable := range main.Env {
		c.env[variable.Name] = strings.ReplaceAll(variable.Value, "$$", "$")
		if from := variable.ValueFrom; from != nil {
			if c.env[variable.Name] = secrets[from.SecretKeyRef.Name][from.SecretKeyRef.Key]; c.env[variable.Name] == "" {
				t.Fatalf("there is no secret %v", from.SecretKeyRef)
			}
		}
	}
	directories := map[string]string{}
	for _, mount := range main.VolumeMounts {
		directories[mount.Name] = mount.MountPath
	}
	for _, volume := range spec.Volumes {
		for _, source := range volume.Projected.Sources {
			if token := source.ServiceAccountToken; token != nil {
				c.files[path.Join(directories[volume.Name], token.Path)] = formatSubjectToken(spec.ServiceAccountName, token.Audience)
				continue
			}
			for name, text := range r.getObject(t, "ConfigMap", source.ConfigMap.Name).Data {
				c.files[path.Join(directories[volume.Name], name)] = text
			}
		}
	}
	for _, port := range main.Ports {
		for _, probe := range []*probe{main.LivenessProbe, main.ReadinessProbe} {
			Equal(t, "the probe's port", probe.HTTPGet.Port, port.Name)
			c.port, c.probes = port.ContainerPort, append(c.probes, probe.HTTPGet.Path)
		}
	}
	return c
}
