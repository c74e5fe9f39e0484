package pubsub

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	vkit "cloud.google.com/go/pubsub/v2/apiv1"
)

const credentialsVariable = "GOOGLE_APPLICATION_CREDENTIALS"

// Azure Container Apps sets these variables to each replica's token endpoint and header.
// Google's credentials file accepts only literal values for them.
var azureVariables = []string{"IDENTITY_ENDPOINT", "IDENTITY_HEADER"}

// LoadAzureCredentials reads the file that GOOGLE_APPLICATION_CREDENTIALS names, and expands
// ${IDENTITY_ENDPOINT} and ${IDENTITY_HEADER}. It makes no network request. If the file has neither
// placeholder it returns nil, and Google's client then selects the default credentials.
func LoadAzureCredentials() (*auth.Credentials, error) {
	path := os.Getenv(credentialsVariable)
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		// Unwrap drops the path from the error, because the variable may hold a private key by mistake.
		return nil, fmt.Errorf("%s must name a file that can be read: %w", credentialsVariable, errors.Unwrap(err))
	}
	expanded := content
	for _, name := range azureVariables {
		placeholder := []byte("${" + name + "}")
		if !bytes.Contains(content, placeholder) {
			continue
		}
		value := os.Getenv(name)
		if value == "" {
			return nil, fmt.Errorf("%s uses %s, which is not set: give the Container App a managed identity", credentialsVariable, name)
		}
		quoted, _ := json.Marshal(value) // a string always marshals
		expanded = bytes.ReplaceAll(expanded, placeholder, quoted[1:len(quoted)-1])
	}
	if bytes.Equal(expanded, content) {
		return nil, nil
	}
	azureCredentials, err := credentials.NewCredentialsFromJSON(credentials.ExternalAccount, expanded,
		&credentials.DetectOptions{Scopes: vkit.DefaultAuthScopes()})
	if err != nil {
		return nil, fmt.Errorf("%s must name an external_account file, in UTF-8 with no byte order mark: %w", credentialsVariable, err)
	}
	return azureCredentials, nil
}
