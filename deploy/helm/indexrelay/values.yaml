# docs/deployment.md explains these, and ../aks-values.yaml is a complete example.

image:
  repository: indexrelay
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# An existing Secret with one Postgres URL for each role. Each process gets the one under its databaseKey.
databaseSecret: indexrelay-database

# Health checks and metrics.
port: 8080

# The defaults for every process. Each section below may set any of these keys:
# a map is merged with the one here, and anything else replaces it.
defaults:
  enabled: true
  # Any setting of docs/settings.md that is not secret, such as LOG_LEVEL: debug.
  settings: {}
  # Names of existing Secrets whose keys are settings, such as OPENSEARCH_PASSWORD.
  secrets: []
  # Standard Kubernetes fields, for a valueFrom, a CA file or a mapping file.
  env: []
  volumes: []
  volumeMounts: []
  replicas: 2
  # How many pods a node drain may evict at once.
  maxUnavailable: 1
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 512Mi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Workers only; needs KEDA. It overrides replicas.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 4
    rowsPerReplica: 20000
    databaseKey: monitor

# Runs before each install and upgrade.
migration:
  databaseKey: owner
  deadlineSeconds: 1800
  resources:
    requests: {cpu: 50m, memory: 64Mi}

ingester:
  databaseKey: ingester
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}

# A Deployment for each entry. Its sink is named like the entry, unless `sink` gives another name.
workers:
  opensearch:
    kind: opensearch
    databaseKey: worker
  qdrant:
    kind: qdrant
    databaseKey: worker

# The console, and a pod from which to run operators' commands. It listens on loopback: use kubectl port-forward.
console:
  enabled: false
  databaseKey: operator
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# Lets the ingester access Pub/Sub without a key: Google trusts the cluster's own tokens.
google:
  # projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER
  workloadIdentityProvider: ""
  # A service account to impersonate. Without one, grant the role to the federated identity itself.
  serviceAccount: ""

podMonitor:
  enabled: false
  # azmonitoring.coreos.com/v1 for Azure Monitor's managed Prometheus.
  apiVersion: monitoring.coreos.com/v1
  interval: 30s
  labels: {}
