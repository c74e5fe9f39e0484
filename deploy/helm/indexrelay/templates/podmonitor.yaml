{{- if .Values.podMonitor.enabled }}
apiVersion: {{ .Values.podMonitor.apiVersion }}
kind: PodMonitor
metadata:
  name: {{ include "indexrelay.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "indexrelay.labels" (dict "root" .) | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "indexrelay.selector" (dict "root" .) | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  # Azure Monitor requires these limits.
  labelLimit: 63
  labelNameLengthLimit: 511
  labelValueLengthLimit: 1023
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
{{- end }}
