package rabbitmq

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// MigrateRoute is the http.ServeMux pattern for the handler that NewMigrateHandler returns.
const MigrateRoute = "POST /rabbitmq/migrate"

const minTokenBytes = 16

type migrateResponse struct {
	*MigrationResult
	Error string `json:"error,omitempty"`
}

// NewMigrateHandler returns a handler that runs a migration for a request with the bearer token, and
// responds when the migration has finished. wait is the Migration.Wait of every request.
func (d *Drainer) NewMigrateHandler(token string, wait time.Duration) (http.HandlerFunc, error) {
	if len(token) < minTokenBytes {
		return nil, fmt.Errorf("RABBITMQ_MIGRATE_TOKEN must have at least %d characters", minTokenBytes)
	}
	if err := validateWait(wait); err != nil {
		return nil, err
	}
	expectedHash := sha256.Sum256([]byte("Bearer " + token))
	return func(w http.ResponseWriter, r *http.Request) {
		if hash := sha256.Sum256([]byte(r.Header.Get("Authorization"))); subtle.ConstantTimeCompare(hash[:], expectedHash[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeResponse(w, http.StatusUnauthorized, nil, errors.New("send RABBITMQ_MIGRATE_TOKEN as a bearer token"))
			return
		}
		migration, err := parseMigrateRequest(r, wait)
		if err = cmp.Or(err, migration.Validate(d.Broker)); err != nil {
			writeResponse(w, http.StatusBadRequest, nil, err)
			return
		}
		result, err := d.Migrate(r.Context(), migration)
		switch {
		case err == nil:
			writeResponse(w, http.StatusOK, &result, nil)
		case errors.Is(err, errQueueInUse), errors.Is(err, errStillArriving), isConfigError(err):
			writeResponse(w, http.StatusConflict, &result, err)
		default:
			writeResponse(w, http.StatusServiceUnavailable, &result, err)
		}
	}, nil
}

// parseMigrateRequest rejects a body and any unknown or repeated parameter, so that a misspelled
// dry_run cannot start a real migration.
func parseMigrateRequest(r *http.Request, wait time.Duration) (Migration, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	migration := Migration{From: query.Get("from"), Wait: wait}
	isValid := err == nil && r.ContentLength == 0 && query.Has("from")
	for name, values := range query {
		if name == "dry_run" {
			migration.DryRun, err = strconv.ParseBool(values[0])
		}
		isValid = isValid && err == nil && len(values) == 1 && (name == "from" || name == "dry_run")
	}
	if !isValid {
		return migration, errors.New("invalid request: expected no body, and the query from=QUEUE or from=QUEUE&dry_run=true")
	}
	return migration, nil
}

func writeResponse(w http.ResponseWriter, status int, result *MigrationResult, err error) {
	body := migrateResponse{MigrationResult: result}
	if err != nil {
		body.Error = err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has disconnected
}
