// Package endpoint reads the settings that say where a server is and which certificate authorities to trust.
package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
)

// Settings are the variables PREFIX_URL, or else PREFIX_HOST and PREFIX_PORT, and PREFIX_CA_FILE.
type Settings struct {
	Prefix string
	URL    string
	Host   string
	Port   int
	CAFile string
}

// Resolve returns the server's URL and the TLS configuration for it. Errors never quote the URL,
// which may hold a password.
func (s Settings) Resolve() (*url.URL, *tls.Config, error) {
	setting, text := s.Prefix+"_URL", s.URL
	if text == "" {
		if s.Host == "" {
			return nil, nil, fmt.Errorf("%s is required", setting)
		} else if s.Port < 1 || s.Port > 65535 {
			return nil, nil, fmt.Errorf("%s_PORT=%d is out of range: expected 1 to 65535", s.Prefix, s.Port)
		}
		if setting, text = s.Prefix+"_HOST", s.Host; !strings.Contains(text, "://") {
			text = "https://" + text
		}
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, nil, fmt.Errorf("%s must be an http or https address, such as https://host:%d", setting, s.Port)
	}
	if s.URL == "" && address.Port() == "" {
		address.Host = net.JoinHostPort(address.Hostname(), strconv.Itoa(s.Port))
	}
	config, err := TLS(s.Prefix+"_CA_FILE", s.CAFile)
	return address, config, err
}

// TLS verifies servers against the authorities in caFile, or else against the system's.
func TLS(setting, caFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", setting)
	}
	return config, nil
}
