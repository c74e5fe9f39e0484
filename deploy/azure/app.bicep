// One long-running process. Azure does not scrape Container Apps, so a Prometheus agent runs as a sidecar.

import { process, googleConfig, googleCredentials, prometheusConfig, variables, vaultSecrets } from 'processes.bicep'

param name string
param location string
param environmentId string
param registryName string
param keyVaultName string
param image string
param prometheusImage string
param metricsRuleName string
param remoteWriteUrl string
param runs process
param google googleConfig?

var monitoringMetricsPublisher = '3913510d-42f4-4e42-8a64-420c390055eb'
var identityId = resourceId('Microsoft.ManagedIdentity/userAssignedIdentities', name)

module identity 'identity.bicep' = {
  name: '${name}-identity'
  params: {
    name: name
    location: location
    registryName: registryName
    keyVaultName: keyVaultName
    secretNames: map(items(runs.secrets), secret => secret.value)
  }
}

resource metricsRule 'Microsoft.Insights/dataCollectionRules@2022-06-01' existing = {
  name: metricsRuleName
}

resource publish 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(metricsRule.id, identityId, monitoringMetricsPublisher)
  scope: metricsRule
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', monitoringMetricsPublisher)
    principalId: identity.outputs.principalId
    principalType: 'ServicePrincipal'
  }
}

// A secret is the only way to mount a file in a container. These two contain no secret values.
var googleFile = runs.federated ? googleCredentials(google!, identity.outputs.clientId) : '{}'
var prometheusFile = prometheusConfig(runs.name, remoteWriteUrl, identity.outputs.clientId)

resource app 'Microsoft.App/containerApps@2024-03-01' = {
  name: name
  location: location
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identityId}': {} }
  }
  properties: {
    environmentId: environmentId
    workloadProfileName: 'Consumption'
    configuration: {
      activeRevisionsMode: 'Single'
      registries: [{ server: identity.outputs.registryServer, identity: identityId }]
      secrets: concat(vaultSecrets(runs.secrets, identity.outputs.vaultUri, identityId), [
        { name: 'google-file', value: googleFile }
        { name: 'prometheus-file', value: prometheusFile }
      ])
    }
    template: {
      terminationGracePeriodSeconds: 40
      containers: [
        {
          name: 'indexrelay'
          image: '${identity.outputs.registryServer}/${image}'
          args: runs.args
          env: variables(runs.settings, runs.secrets)
          resources: { cpu: json('0.75'), memory: '1.5Gi' }
          volumeMounts: [{ volumeName: 'google', mountPath: '/var/run/google' }]
          // No readiness probe: nothing routes to the app, and waiting for the migration job,
          // which is started after a deployment, would fail that deployment.
          probes: [
            { type: 'Startup', httpGet: { path: '/healthz', port: 8080 }, periodSeconds: 3, failureThreshold: 10 }
            { type: 'Liveness', httpGet: { path: '/healthz', port: 8080 }, timeoutSeconds: 5, failureThreshold: 6 }
          ]
        }
        {
          name: 'prometheus'
          image: prometheusImage
          args: [
            '--agent'
            '--config.file=/var/run/prometheus/prometheus.yml'
            '--storage.agent.path=/prometheus'
            '--web.listen-address=127.0.0.1:9090'
          ]
          // Changing only a secret does not create a new revision.
          env: [{ name: 'FILES_CHECKSUM', value: uniqueString(googleFile, prometheusFile) }]
          resources: { cpu: json('0.25'), memory: '0.5Gi' }
          volumeMounts: [{ volumeName: 'prometheus', mountPath: '/var/run/prometheus' }]
        }
      ]
      volumes: [
        { name: 'google', storageType: 'Secret', secrets: [{ secretRef: 'google-file', path: 'credentials.json' }] }
        { name: 'prometheus', storageType: 'Secret', secrets: [{ secretRef: 'prometheus-file', path: 'prometheus.yml' }] }
      ]
      scale: { minReplicas: runs.minReplicas, maxReplicas: runs.maxReplicas, rules: runs.scaleRules }
    }
  }
}

output principalId string = identity.outputs.principalId
