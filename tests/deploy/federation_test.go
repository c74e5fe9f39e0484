package deploy

import (
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	vkit "cloud.google.com/go/pubsub/v2/apiv1"

	"indexrelay/ingest/pubsub"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

const (
	credentialsVariable = "GOOGLE_APPLICATION_CREDENTIALS"
	providers           = "//iam.googleapis.com/projects/123456789012/locations/global/workloadIdentityPools/azure/providers/"
	serviceAccount      = "ingester@example.iam.gserviceaccount.com"
)

// useCredentials sets this process's environment to a container's credentials file, and nothing else that Google's library reads.
func useCredentials(t *testing.T, c container, tokens *tokenServer, platform Env) (path string) {
	c.env = Env{credentialsVariable: c.env[credentialsVariable]}
	path = c.mountFiles(t, tokens)[credentialsVariable]
	if path == "" {
		t.Fatal("the container has no credentials file")
	}
	t.Setenv(credentialsVariable, path)
	t.Setenv("GOOGLE_AUTH_TRUST_BOUNDARY_ENABLED", "false") // the lookup would contact Google
	for name, value := range platform {
		t.Setenv(name, value)
	}
	return path
}

func expectToken(t *testing.T, source *auth.Credentials, expected string) {
	t.Helper()
	token, err := source.Token(t.Context())
	Must(t, err)
	Equal(t, "the token", token.Value, expected)
}

func TestFederation_ExchangesPodToken(t *testing.T) {
	for values, suffix := range map[string]string{"": "", "google: {serviceAccount: " + serviceAccount + "}": " as " + serviceAccount} {
		objects := renderChart(t, values)
		path := useCredentials(t, objects.resolveContainer(t, objects.getObject(t, "Deployment", "indexrelay-ingester")), newTokenServer(t), nil)
		azure, err := pubsub.LoadAzureCredentials()
		Must(t, err)
		Equal(t, "credentials in place of Google's default ones", azure, nil)

		source, err := credentials.NewCredentialsFromFile(credentials.ExternalAccount, path, &credentials.DetectOptions{Scopes: vkit.DefaultAuthScopes()})
		Must(t, err)
		expectToken(t, source, "indexrelay-ingester for "+providers+"aks at "+providers+"aks"+suffix)
	}
}

func TestFederation_ExchangesContainerAppIdentity(t *testing.T) {
	example := evaluateExample(t)
	tokens := newTokenServer(t)
	start := func(file, header string) *auth.Credentials {
		useCredentials(t, example.Apps[1].resolveContainer(t, file), tokens, tokens.newReplicaEnv(header))
		source, err := pubsub.LoadAzureCredentials()
		Must(t, err)
		return source
	}
	const federated = azureClientID + " for api://00000000-0000-0000-0000-000000000000 at " + providers + "container-apps"

	outdated := start(example.Google, "first-header")
	expectToken(t, start(example.Google, "second-header"), federated)
	expectToken(t, start(example.GoogleAsAccount, `a "header" \ that needs escaping`), federated+" as "+serviceAccount)

	_, err := outdated.Token(t.Context())
	if err == nil || strings.Contains(err.Error(), "first-header") {
		t.Errorf("got %v, expected an error that omits the rotated header", err)
	}
}

func TestFederation_InvalidCredentialsStopIngester(t *testing.T) {
	t.Parallel()
	file := func(text string) string { return writeFile(t, filepath.Join(t.TempDir(), "credentials.json"), text) }
	for expected, path := range map[string]string{
		"uses IDENTITY_ENDPOINT, which is not set": file(`{"url": "${IDENTITY_ENDPOINT}"}`),
		"must name an external_account file":       file(`{"type": "service_account", "private_key": "${IDENTITY_HEADER}"}`),
		"no byte order mark":                       file("\uFEFF" + `{"type": "external_account", "header": "${IDENTITY_HEADER}"}`),
		"must name a file that can be read":        `{"private_key": "hunter2"}`,
	} {
		_, stderr, code := testenv.Run(t, Env{
			credentialsVariable: path, "IDENTITY_HEADER": "hunter2",
			"DATABASE_URL": "postgres://127.0.0.1:1/unused", "GCP_PROJECT_ID": "project", "PUBSUB_SUBSCRIPTION_ID": "events",
		}, "ingest")
		Equal(t, "exit code", code, 2)
		AssertContains(t, stderr, expected)
		Equal(t, "the secret is in the log", strings.Contains(stderr, "hunter2"), false)
	}
}
