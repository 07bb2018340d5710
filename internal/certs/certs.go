// Package certs makes a server's TLS configuration from PEM files, and follows
// the files as they rotate. Each handshake uses what is on disk at that moment,
// unless that is unusable, as it is halfway through a rotation: then the last
// good set stays in force.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"sync"
)

// Files names the PEM files, and which clients they let in.
type Files struct {
	Cert, Key string

	ClientCA    string   // if set, a client needs a certificate that it signed
	ClientNames []string // if any, that certificate must have one of them as a DNS or URI name
}

// contents is the text of each of the Files.
type contents struct{ cert, key, clientCA string }

type follower struct {
	files Files
	log   *slog.Logger

	mu      sync.Mutex
	loaded  contents
	config  *tls.Config
	lastErr string
}

// Open loads the files, which must be usable now.
func Open(files Files, log *slog.Logger) (*tls.Config, error) {
	f := &follower{files: files, log: log}
	if _, err := f.loadLocked(); err != nil {
		return nil, err
	}
	// ClientAuth here only tells callers what every handshake will demand.
	return &tls.Config{GetConfigForClient: f.current, ClientAuth: f.config.ClientAuth}, nil
}

// current reads the files every time, which costs far less than the handshake.
func (f *follower) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch changed, err := f.loadLocked(); {
	case changed:
		f.lastErr = ""
		f.log.Info("reloaded the TLS certificates")
	case err != nil && err.Error() != f.lastErr:
		f.lastErr = err.Error()
		f.log.Error("keeping the old TLS certificates", "error", err)
	}
	return f.config, nil
}

func (f *follower) loadLocked() (changed bool, err error) {
	read := func(path string) string {
		if path == "" || err != nil {
			return ""
		}
		var text []byte
		text, err = os.ReadFile(path)
		return string(text)
	}
	now := contents{read(f.files.Cert), read(f.files.Key), read(f.files.ClientCA)}
	if err != nil || f.config != nil && now == f.loaded {
		return false, err
	}

	pair, err := tls.X509KeyPair([]byte(now.cert), []byte(now.key))
	if err != nil {
		return false, fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", f.files.Cert, f.files.Key, err)
	}
	// A resumed session would skip the checks of a new certificate.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if f.files.ClientCA != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(now.clientCA)) {
			return false, fmt.Errorf("%s holds no PEM certificate", f.files.ClientCA)
		}
	}
	if len(f.files.ClientNames) > 0 {
		config.VerifyConnection = f.checkName
	}
	f.loaded, f.config = now, config
	return true, nil
}

func (f *follower) checkName(state tls.ConnectionState) error {
	for _, chain := range state.VerifiedChains {
		for _, name := range f.files.ClientNames {
			isName := func(u *url.URL) bool { return u.String() == name }
			if slices.Contains(chain[0].DNSNames, name) || slices.ContainsFunc(chain[0].URIs, isName) {
				return nil
			}
		}
	}
	return errors.New("the client's certificate has none of the allowed names")
}
