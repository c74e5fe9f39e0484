{{/* A value as the binary reads it. Helm alone would print 134217728 as 1.34217728e+08, and Kubernetes expands $. */}}
{{- define "indexrelay.setting" -}}
{{- $text := toJson . }}
{{- if kindIs "string" . }}{{ $text = . }}{{ else if kindIs "slice" . }}{{ $text = join "," . }}{{ end }}
{{- $text | replace "$" "$$" | toJson }}
{{- end }}

{{- define "indexrelay.env" -}}
- name: DATABASE_URL
  valueFrom:
    secretKeyRef:
      name: {{ .root.Values.databaseSecret | quote }}
      key: {{ .databaseKey | quote }}
{{- if .serves }}
- name: HTTP_ADDR
  value: ":{{ .root.Values.port }}"
{{- end }}
{{- with .sink }}
- name: SINK_NAME
  value: {{ quote . }}
{{- end }}
{{- if .federated }}
- name: GOOGLE_APPLICATION_CREDENTIALS
  value: /var/run/google/credentials.json
{{- end }}
{{- range $name, $value := .settings }}
{{- with get (dict "DATABASE_URL" "databaseSecret" "HTTP_ADDR" "port" "SINK_NAME" "workers.NAME.sink") $name }}
{{- fail (printf "%s does not go under settings: use %s" $name .) }}
{{- end }}
{{- if not (kindIs "invalid" $value) }}
- name: {{ quote $name }}
  value: {{ include "indexrelay.setting" $value }}
{{- end }}
{{- end }}
{{- with .env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* A pod template. Takes a process with root. More keys of spec may follow it. */}}
{{- define "indexrelay.pod" -}}
{{- $image := .root.Values.image }}
{{- $annotations := deepCopy .podAnnotations }}
{{- $volumes := .volumes }}
{{- $mounts := .volumeMounts }}
{{- if .federated }}
{{- $_ := set $annotations "checksum/google" (include "indexrelay.googleCredentials" .root | sha256sum) }}
{{- $volumes = append $volumes (include "indexrelay.googleVolume" .root | fromYaml) }}
{{- $mounts = append $mounts (dict "name" "google" "mountPath" "/var/run/google" "readOnly" true) }}
{{- end -}}
metadata:
  labels:
    {{- merge (include "indexrelay.labels" . | fromYaml) .podLabels | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  # A Service named qdrant would otherwise set QDRANT_PORT to tcp://...
  enableServiceLinks: false
  securityContext: {{ toJson .podSecurityContext }}
  {{- with $image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := set (pick . "nodeSelector" "tolerations" "affinity" "priorityClassName") "volumes" $volumes }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  containers:
    - name: indexrelay
      image: "{{ $image.repository }}:{{ $image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $image.pullPolicy }}
      args: {{ toJson .args }}
      env:
        {{- include "indexrelay.env" . | nindent 8 }}
      {{- with .secrets }}
      envFrom:
        {{- range . }}
        - secretRef: {name: {{ quote . }}}
        {{- end }}
      {{- end }}
      {{- with $mounts }}
      volumeMounts: {{ toJson . }}
      {{- end }}
      resources: {{ toJson .resources }}
      securityContext: {{ toJson .securityContext }}
      # kubectl describe then shows which setting was rejected.
      terminationMessagePolicy: FallbackToLogsOnError
      {{- if .serves }}
      ports:
        - {name: http, containerPort: {{ .root.Values.port }}}
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
{{- end }}
