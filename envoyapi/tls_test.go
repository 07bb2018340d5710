package envoyapi

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/ext-limiter/ext-limiter/internal/certs"
)

// An identity is a certificate that is its own authority, and its key.
type identity struct{ cert, key []byte }

func newIdentity(t *testing.T) identity {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		DNSNames: []string{"limiter.test"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "mesh", Path: "/envoy"}},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	return identity{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})}
}

func save(t *testing.T, path string, text []byte) string {
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (id identity) files(t *testing.T) certs.Files {
	dir := t.TempDir()
	return certs.Files{Cert: save(t, filepath.Join(dir, "tls.crt"), id.cert), Key: save(t, filepath.Join(dir, "tls.key"), id.key)}
}

func serveTLS(t *testing.T, files certs.Files) *fixture {
	return serveRules(t, oneAnHour, func(c *Config) {
		var err error
		if c.TLS, err = certs.Open(files, c.Log); err != nil {
			t.Fatal(err)
		}
	})
}

// connects reports whether a new connection gets an answer. It trusts server, and shows client if there is one.
func (f *fixture) connects(server identity, client ...identity) bool {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(server.cert)
	for _, id := range client {
		pair, _ := tls.X509KeyPair(id.cert, id.key)
		config.Certificates = append(config.Certificates, pair)
	}
	f.conn = f.dial(grpc.WithTransportCredentials(credentials.NewTLS(config)))
	_, err := f.try(f.t.Context(), asking("a=1"))
	return err == nil
}

func TestTLSFollowsARotation(t *testing.T) {
	old, next := newIdentity(t), newIdentity(t)
	files := old.files(t)
	f := serveTLS(t, files)
	f.expect(asking("a=1"), "Unavailable") // cleartext
	if w := f.http(http.MethodPost, "/json", userJSON); w.Code != http.StatusOK {
		t.Errorf("/json got %d", w.Code)
	}

	save(t, files.Cert, next.cert)
	for range 2 {
		if !f.connects(old) {
			t.Error("half a rotation broke the old certificate")
		}
	}
	if log := f.logged.String(); strings.Count(log, "keeping the old TLS certificates") != 1 {
		t.Errorf("the log is:\n%s", log)
	}

	save(t, files.Key, next.key)
	f.expect(asking("a=1"), "ok: ok") // an open connection lives on
	if !f.connects(next) || f.connects(old) {
		t.Error("the new certificate is not in force")
	}
}

func TestMutualTLS(t *testing.T) {
	server, envoy, stranger := newIdentity(t), newIdentity(t), newIdentity(t)
	files := server.files(t)
	files.ClientCA = save(t, filepath.Join(t.TempDir(), "ca.crt"), envoy.cert)
	f := serveTLS(t, files)
	if !f.connects(server, envoy) || f.connects(server) || f.connects(server, stranger) {
		t.Error("only the client that the authority signed may connect")
	}
	for path, want := range map[string]int{"POST /json": 404, "GET /healthcheck": 200, "GET /metrics": 200} {
		method, target, _ := strings.Cut(path, " ")
		if w := f.http(method, target, userJSON); w.Code != want {
			t.Errorf("%s got %d, want %d", path, w.Code, want)
		}
	}

	save(t, files.ClientCA, nil)
	if !f.connects(server, envoy) || f.connects(server) {
		t.Error("an empty file changed who may connect")
	}
	save(t, files.ClientCA, stranger.cert)
	if !f.connects(server, stranger) || f.connects(server, envoy) {
		t.Error("the new authority is not in force")
	}
}

func TestMutualTLSCanDemandAName(t *testing.T) {
	server, envoy := newIdentity(t), newIdentity(t)
	files := server.files(t)
	files.ClientCA = envoy.files(t).Cert
	for name, want := range map[string]bool{"spiffe://mesh/envoy": true, "limiter.test": true, "spiffe://mesh/env": false} {
		files.ClientNames = []string{"other.test", name}
		if got := serveTLS(t, files).connects(server, envoy); got != want {
			t.Errorf("%s: connects is %v", name, got)
		}
	}
}

func TestUnusableCertificateFilesAreNamed(t *testing.T) {
	good, other := newIdentity(t).files(t), newIdentity(t).files(t)
	for culprit, files := range map[string]certs.Files{
		"absent.crt": {Cert: "absent.crt", Key: good.Key},
		other.Key:    {Cert: good.Cert, Key: other.Key},
		good.Key:     {Cert: good.Cert, Key: good.Key, ClientCA: good.Key},
	} {
		if _, err := certs.Open(files, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), culprit) {
			t.Errorf("want %s named in: %v", culprit, err)
		}
	}
}
