// A parameters file is the one place where Bicep evaluates functions without Azure.
using 'evaluate.bicep'

import * as relay from 'processes.bicep'

var example = loadJsonContent('example.json').parameters
var clientId = '11111111-2222-3333-4444-555555555555'
var processes = concat(
  [relay.migrationProcess(example.migration.value), relay.ingesterProcess(example.ingester.value, true)],
  map(example.workers.value, worker => relay.workerProcess(worker, relay.backlogQuery))
)

param result = {
  apps: map(processes, process => {
    process: process
    env: relay.variables(process.settings, process.secrets)
    secrets: relay.vaultSecrets(process.secrets, 'vault/', 'identity')
  })
  google: relay.googleCredentials(example.google.value, clientId)
  googleAsAccount: relay.googleCredentials(
    union(example.google.value, { serviceAccount: 'ingester@example.iam.gserviceaccount.com' }),
    clientId
  )
  prometheus: relay.prometheusConfig('ingester', 'http://127.0.0.1:1/write', clientId)
}
