{{- range include "indexrelay.processes" . | fromJsonArray }}
{{- $_ := set . "root" $ }}
{{- if .scaled }}
{{- if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) }}
{{- fail (printf "%s: autoscaling.minReplicas is above maxReplicas" .component) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "indexrelay.metadata" . | nindent 2 }}
spec:
  secretTargetRef:
    - parameter: connection
      name: {{ $.Values.databaseSecret | quote }}
      key: {{ .autoscaling.databaseKey | quote }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "indexrelay.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "indexrelay.name" . }}
  minReplicaCount: {{ .autoscaling.minReplicas }}
  maxReplicaCount: {{ .autoscaling.maxReplicas }}
  triggers:
    - type: postgresql
      authenticationRef:
        name: {{ include "indexrelay.name" . }}
      metadata:
        # More workers do not help a sink that is paused or failing, so its backlog counts as zero.
        query: {{ $.Files.Get "files/backlog.sql" | trim | replace "{sink}" .sink | quote }}
        targetQueryValue: {{ int .autoscaling.rowsPerReplica | quote }}
{{- end }}
{{- end }}
