// The job that applies the migrations. Only this job can read the schema owner's URL.

import { process, variables, vaultSecrets } from 'processes.bicep'

param name string
param location string
param environmentId string
param registryName string
param keyVaultName string
param image string
param runs process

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

resource job 'Microsoft.App/jobs@2024-03-01' = {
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
      triggerType: 'Manual'
      manualTriggerConfig: { parallelism: 1, replicaCompletionCount: 1 }
      replicaTimeout: 1800
      replicaRetryLimit: 3
      registries: [{ server: identity.outputs.registryServer, identity: identityId }]
      secrets: vaultSecrets(runs.secrets, identity.outputs.vaultUri, identityId)
    }
    template: {
      containers: [
        {
          name: 'indexrelay'
          image: '${identity.outputs.registryServer}/${image}'
          args: runs.args
          env: variables(runs.settings, runs.secrets)
          resources: { cpu: json('0.25'), memory: '0.5Gi' }
        }
      ]
    }
  }
}
