// Package certs makes a server's TLS configuration from PEM files, and reloads
// the files as they rotate. Each handshake uses what is on disk at that moment,
// unless that is unusable, as it is halfway through a rotation: then the last
// good set stays in force.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
)

// Files names the PEM files, and which clients they let in.
type Files struct {
	Cert, Key string

	ClientCA    string   // if set, a client needs a certificate that it signed
	ClientNames []string // if any, that certificate must be valid for one of these host names or URIs
}

// contents is the text of each of the Files.
type contents struct{ cert, key, clientCA string }

// A reloader holds the last good configuration.
type reloader struct {
	files Files
	log   *slog.Logger

	mu      sync.Mutex
	loaded  contents
	config  *tls.Config
	lastErr string // the last one logged
}

// Open loads the files, which must be usable now.
func Open(files Files, log *slog.Logger) (*tls.Config, error) {
	r := &reloader{files: files, log: log}
	if _, err := r.reloadLocked(); err != nil {
		return nil, err
	}
	// ClientAuth here only tells callers what every handshake will demand.
	return &tls.Config{GetConfigForClient: r.configForClient, ClientAuth: r.config.ClientAuth}, nil
}

// configForClient reads the files for every handshake, which costs far less than the handshake does.
func (r *reloader) configForClient(*tls.ClientHelloInfo) (*tls.Config, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, err := r.reloadLocked()
	switch {
	case changed:
		r.lastErr = ""
		r.log.Info("reloaded the TLS certificates")
	case err != nil && err.Error() != r.lastErr:
		r.lastErr = err.Error()
		r.log.Error("keeping the old TLS certificates", "error", err)
	}
	return r.config, nil
}

func (r *reloader) reloadLocked() (changed bool, err error) {
	current, err := r.files.read()
	if err != nil {
		return false, err
	}
	if r.config != nil && current == r.loaded {
		return false, nil
	}
	config, err := r.files.parse(current)
	if err != nil {
		return false, err
	}
	r.loaded = current
	r.config = config
	return true, nil
}

func (f Files) read() (contents, error) {
	cert, certErr := readIfNamed(f.Cert)
	key, keyErr := readIfNamed(f.Key)
	clientCA, caErr := readIfNamed(f.ClientCA)
	return contents{cert: cert, key: key, clientCA: clientCA}, cmp.Or(certErr, keyErr, caErr)
}

func readIfNamed(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path)
	return string(text), err
}

func (f Files) parse(pem contents) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(pem.cert), []byte(pem.key))
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", f.Cert, f.Key, err)
	}
	config := &tls.Config{
		Certificates:           []tls.Certificate{pair},
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true, // a resumed session would skip the checks of a new certificate
	}
	if f.ClientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs = x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(pem.clientCA)) {
			return nil, fmt.Errorf("%s holds no PEM certificate", f.ClientCA)
		}
	}
	if len(f.ClientNames) > 0 {
		config.VerifyConnection = f.checkClientName
	}
	return config, nil
}

// checkClientName runs after the client's chain has been verified.
func (f Files) checkClientName(state tls.ConnectionState) error {
	cert := state.PeerCertificates[0]
	names := slices.Clone(cert.DNSNames)
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	for _, allowed := range f.ClientNames {
		isURI := strings.Contains(allowed, "://")
		if slices.Contains(names, allowed) || !isURI && cert.VerifyHostname(allowed) == nil {
			return nil
		}
	}
	return fmt.Errorf("the client's certificate is for %q, and not for a name in --tls-client-san", names)
}
