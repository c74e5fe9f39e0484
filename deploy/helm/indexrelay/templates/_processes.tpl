{{- define "indexrelay.fullname" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}
{{- end }}

{{/* The name of a process's objects. Takes root and component. KEDA adds a prefix of 9 characters. */}}
{{- define "indexrelay.name" -}}
{{- $name := printf "%s-%s" (include "indexrelay.fullname" .root) .component }}
{{- if gt (len $name) 54 }}{{ $name | trunc 45 | trimSuffix "-" }}-{{ sha256sum $name | trunc 8 }}{{ else }}{{ $name }}{{ end }}
{{- end }}

{{/* Takes root and, if it is for one process, component. */}}
{{- define "indexrelay.selector" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "indexrelay.labels" -}}
{{ include "indexrelay.selector" . }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "indexrelay.metadata" -}}
name: {{ include "indexrelay.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "indexrelay.labels" . | nindent 2 }}
{{- end }}

{{/* The enabled long-running processes as a JSON list: the defaults, their own values, component and args. */}}
{{- define "indexrelay.processes" -}}
{{- $federated := not (empty .Values.google.workloadIdentityProvider) }}
{{- $all := list (mergeOverwrite (deepCopy .Values.defaults) .Values.ingester
      (dict "component" "ingester" "args" (list "ingest") "serves" true "federated" $federated)) }}
{{- range $name, $worker := .Values.workers }}
{{- $all = append $all (mergeOverwrite (deepCopy $.Values.defaults) (dict "databaseKey" "worker" "sink" $name) $worker
      (dict "component" (print "worker-" $name) "args" (list "worker" $worker.kind) "serves" true)) }}
{{- end }}
{{- /* The console retries rejected messages, and must decode them as the ingester does. */}}
{{- $format := pick (first $all).settings "PRODUCT_ID_FORMAT" "ORDINARY_FIELDS" "UPDATED_AT_ZONE" }}
{{- $all = append $all (mergeOverwrite (deepCopy .Values.defaults) (dict "settings" $format) .Values.console
      (dict "component" "console" "args" (list "console"))) }}
{{- $enabled := list }}
{{- range $all }}
{{- $_ := set . "scaled" (and (hasKey . "sink") .autoscaling.enabled) }}
{{- if .enabled }}{{ $enabled = append $enabled . }}{{ end }}
{{- end }}
{{- toJson $enabled }}
{{- end }}
