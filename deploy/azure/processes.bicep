// The processes, as pure functions of the parameters, so that tests can evaluate them without Azure.

@export()
type texts = { *: string }

@description('For each secret setting, the name of its Key Vault secret.')
type secretNames = { DATABASE_URL: string, *: string }

@export()
@sealed()
type migrationConfig = { secrets: secretNames }

@export()
@sealed()
type ingesterConfig = {
  @description('Any setting of docs/settings.md that is no secret.')
  settings: texts
  secrets: secretNames
  @minValue(1)
  replicas: int?
}

@export()
@sealed()
type workerConfig = {
  @description('Names the app, and the sink too unless sink is given.')
  @maxLength(18)
  name: string
  kind: 'opensearch' | 'qdrant'
  sink: string?
  settings: texts
  secrets: secretNames
  @minValue(1)
  minReplicas: int?
  @minValue(1)
  maxReplicas: int?
  @minValue(1)
  rowsPerReplica: int?
}

@export()
@sealed()
type googleConfig = {
  @description('projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER')
  workloadIdentityProvider: string
  @description('The Application ID URI of the Entra application that the provider accepts tokens for.')
  applicationIdUri: string
  @description('A service account to act as. Without one, grant the role to the federated identity itself.')
  serviceAccount: string?
}

@export()
type process = {
  name: string
  args: string[]
  settings: texts
  secrets: secretNames
  federated: bool
  minReplicas: int
  maxReplicas: int
  scaleRules: object[]
}

func secretName(setting string) string => toLower(replace(setting, '_', '-'))

// A Bicep function cannot load a file, so callers pass it in.
@export()
var backlogQuery = loadTextContent('../helm/indexrelay/files/backlog.sql')

func backlogRule(query string, sink string, rowsPerReplica int) object => {
  name: 'backlog'
  custom: {
    type: 'postgresql'
    metadata: {
      query: replace(trim(query), '{sink}', replace(sink, '\'', '\'\''))
      targetQueryValue: string(rowsPerReplica)
    }
    auth: [{ triggerParameter: 'connection', secretRef: secretName('DATABASE_URL') }]
  }
}

@export()
func ingesterProcess(config ingesterConfig, federated bool) process => {
  name: 'ingester'
  args: ['ingest']
  settings: union(
    config.settings,
    { HTTP_ADDR: ':8080' },
    federated ? { GOOGLE_APPLICATION_CREDENTIALS: '/var/run/google/credentials.json' } : {}
  )
  secrets: config.secrets
  federated: federated
  minReplicas: config.?replicas ?? 2
  maxReplicas: config.?replicas ?? 2
  scaleRules: []
}

@export()
func workerProcess(config workerConfig, query string) process => {
  name: config.name
  args: ['worker', config.kind]
  settings: union(config.settings, { HTTP_ADDR: ':8080', SINK_NAME: config.?sink ?? config.name })
  secrets: config.secrets
  federated: false
  minReplicas: config.?minReplicas ?? 1
  maxReplicas: config.?maxReplicas ?? max(4, config.?minReplicas ?? 1)
  scaleRules: [backlogRule(query, config.?sink ?? config.name, config.?rowsPerReplica ?? 20000)]
}

@export()
func migrationProcess(config migrationConfig) process => {
  name: 'migration'
  args: ['migrate']
  settings: {}
  secrets: config.secrets
  federated: false
  minReplicas: 1
  maxReplicas: 1
  scaleRules: []
}

@export()
func vaultSecrets(secrets texts, vaultUri string, identityId string) object[] =>
  map(items(secrets), secret => {
    name: secretName(secret.key)
    keyVaultUrl: '${vaultUri}secrets/${secret.value}'
    identity: identityId
  })

@export()
func variables(settings texts, secrets texts) object[] =>
  concat(
    map(items(settings), setting => { name: setting.key, value: setting.value }),
    map(items(secrets), secret => { name: secret.key, secretRef: secretName(secret.key) })
  )

// It contains no secret: indexrelay expands the two variables, which differ for each replica.
@export()
func googleCredentials(google googleConfig, clientId string) string =>
  string(union(
    {
      type: 'external_account'
      audience: '//iam.googleapis.com/${google.workloadIdentityProvider}'
      subject_token_type: 'urn:ietf:params:oauth:token-type:jwt'
      token_url: 'https://sts.googleapis.com/v1/token'
      credential_source: {
        url: '\${IDENTITY_ENDPOINT}?api-version=2019-08-01&client_id=${clientId}&resource=${uriComponent(google.applicationIdUri)}'
        headers: { 'X-IDENTITY-HEADER': '\${IDENTITY_HEADER}' }
        format: { type: 'json', subject_token_field_name: 'access_token' }
      }
    },
    empty(google.?serviceAccount ?? '')
      ? {}
      : {
          service_account_impersonation_url: 'https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/${google.?serviceAccount ?? ''}:generateAccessToken'
        }
  ))

// JSON is valid YAML. Every replica is scraped at the same address, so its name becomes the instance label.
@export()
func prometheusConfig(component string, remoteWriteUrl string, clientId string) string =>
  string({
    global: { scrape_interval: '30s', external_labels: { replica: '\${CONTAINER_APP_REPLICA_NAME}' } }
    scrape_configs: [
      { job_name: 'indexrelay', static_configs: [{ targets: ['127.0.0.1:8080'], labels: { component: component } }] }
    ]
    remote_write: [
      {
        url: remoteWriteUrl
        azuread: { cloud: 'AzurePublic', managed_identity: { client_id: clientId } }
        write_relabel_configs: [{ source_labels: ['replica'], target_label: 'instance' }]
      }
    ]
  })
