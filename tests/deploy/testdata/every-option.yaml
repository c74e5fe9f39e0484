image: {tag: "2", pullPolicy: Always, pullSecrets: [registry]}
port: 9000
defaults:
  settings: {LOG_LEVEL: debug}
  env:
    - name: OTEL_SERVICE_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
  volumes:
    - {name: authorities, configMap: {name: authorities}}
  volumeMounts:
    - {name: authorities, mountPath: /etc/authorities}
  maxUnavailable: 50%
  podLabels: {team: search}
  podAnnotations: {prometheus.io/scrape: "true"}
  serviceAccountAnnotations: {example.com/owner: search}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - {key: dedicated, operator: Exists}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: pool, operator: Exists}
  priorityClassName: search
workers:
  second: {kind: qdrant, sink: qdrant_v2, replicas: 0}
google:
  workloadIdentityProvider: projects/1/locations/global/workloadIdentityPools/pool/providers/cluster
  serviceAccount: ingester@example.iam.gserviceaccount.com
