{{- range include "indexrelay.processes" . | fromJsonArray }}
{{- $_ := set . "root" $ }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "indexrelay.metadata" . | nindent 2 }}
  {{- with .serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "indexrelay.metadata" . | nindent 2 }}
spec:
  {{- if not .scaled }}
  replicas: {{ .replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "indexrelay.selector" . | nindent 6 }}
  template:
    {{- include "indexrelay.pod" . | nindent 4 }}
      serviceAccountName: {{ include "indexrelay.name" . }}
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "indexrelay.selector" . | nindent 14 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "indexrelay.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .maxUnavailable }}
  # No pod is ready while Postgres is unavailable, and that must not block a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "indexrelay.selector" . | nindent 6 }}
{{- end }}
