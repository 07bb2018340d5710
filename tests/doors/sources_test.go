package doors

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const jwtSecret = "a secret of at least thirty-two bytes"

func token(secret, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(signed))
	return "Bearer " + signed + "." + encode(mac.Sum(nil))
}

// verifyTokens puts a JWT filter ahead of the door. It lets bad tokens through, unverified.
func verifyTokens() rig.Edit {
	return rig.Edit{Old: "http_filters:", New: `http_filters:
                  - name: envoy.filters.http.jwt_authn
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                      providers:
                        test:
                          payload_in_metadata: payload
                          local_jwks: {inline_string: '{"keys":[{"kty":"oct","alg":"HS256","k":"` + base64.RawURLEncoding.EncodeToString([]byte(jwtSecret)) + `"}]}'}
                      rules:
                        - match: {prefix: /}
                          requires: {requires_any: {requirements: [{provider_name: test}, {allow_missing_or_failed: {}}]}}`}
}

func TestSources(t *testing.T) {
	t.Parallel()
	const rules = `
domain: shop
authz:
  descriptors:
    - [method, host, remote_address, {key: named, from: context.domain}]
    - [{key: header, from: header.x-user}]
    - [{key: client, from: remote_address, trusted_hops: 2}]
    - [{key: query, from: query.key}]
    - [{key: sub, from: jwt.sub}, {key: org, from: jwt.org.id}]
descriptors:
  - key: method
    value: GET
    descriptors:
      - key: host
        value: closed.example.com
        descriptors:
          - {key: remote_address, value: 127.0.0.1, descriptors: [{key: named, value: shop, flow: [{limit: 0}]}]}
  - {key: header, value: closed, flow: [{limit: 0}]}
  - {key: client, value: 203.0.113.7, flow: [{limit: 0}]}
  - {key: query, value: a b, flow: [{limit: 0}]}
  - {key: sub, value: ada, descriptors: [{key: org, value: "7", flow: [{limit: 0}]}]}
`
	const joinedHeaders = "ext_authz with joined headers"
	each(t, append(authzDoors(), joinedHeaders), func(t *testing.T, door string) {
		edits := []rig.Edit{verifyTokens()}
		if door == joinedHeaders {
			door, edits = extAuthz, append(edits, rig.Edit{Old: "encode_raw_headers: true", New: "encode_raw_headers: false"})
		}
		s := start(t, door, rules, edits...)
		const claims = `{"sub": "ada", "org": {"id": 7}}`
		s.want(t, http.StatusOK, "/?key=c", "x-user", "open")
		s.want(t, http.StatusTooManyRequests, "/", "Host", "Closed.Example.com:8443", "x-forwarded-for", "203.0.113.9")
		s.want(t, http.StatusTooManyRequests, "/", "X-User", "closed")
		// For a peer on loopback, Envoy adds its own address, which makes the second hop.
		s.want(t, http.StatusTooManyRequests, "/", "x-forwarded-for", "203.0.113.8, 203.0.113.7")
		s.want(t, http.StatusOK, "/", "x-forwarded-for", "203.0.113.7, 203.0.113.8")
		s.want(t, http.StatusTooManyRequests, "/?key=a%20b")
		s.want(t, http.StatusTooManyRequests, "/", "Authorization", token(jwtSecret, claims))
		s.want(t, http.StatusOK, "/", "Authorization", token("another secret", claims))
		if missing := s.limiter.Metric("ext_limiter_missing_sources_total", `source="header.x-user"`); missing != 6 {
			t.Errorf("%v requests lacked the header, want 6", missing)
		}
	})
}

func TestPrincipalIsTheClientCertificatesURI(t *testing.T) {
	t.Parallel()
	const rules = `
domain: shop
authz: {descriptors: [[principal]]}
descriptors: [{key: principal, value: "spiffe://shop/web", flow: [{limit: 0}]}]
`
	certificate, certPEM, keyPEM := selfSigned(t)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	each(t, authzDoors(), func(t *testing.T, door string) {
		s := start(t, door, rules, rig.Edit{Old: "- filters:", New: fmt.Sprintf(`- transport_socket:
            name: tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              require_client_certificate: true
              common_tls_context:
                tls_certificates: [{certificate_chain: {inline_string: %[1]q}, private_key: {inline_string: %[2]q}}]
                validation_context: {trusted_ca: {inline_string: %[1]q}}
          filters:`, certPEM, keyPEM)})
		dialer := tls.Dialer{Config: &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots, ServerName: "shop.test"}}
		s.client.Transport.(*http.Transport).DialContext = dialer.DialContext
		s.want(t, http.StatusTooManyRequests, "/")
	})
}

// selfSigned makes one certificate to be the server's, the client's and their authority.
func selfSigned(t *testing.T) (certificate tls.Certificate, certPEM, keyPEM []byte) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "web"}, DNSNames: []string{"shop.test"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "shop", Path: "/web"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	der, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: key},
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// nameDomain changes the domain that a config names.
func nameDomain(door, to string) rig.Edit {
	if door == extProc {
		return rig.Edit{Old: "{key: domain, value: shop}", New: "{key: domain, value: " + to + "}"}
	}
	return rig.Edit{Old: "domain: shop", New: "domain: " + to}
}

func TestHostChoosesTheDomainThatEnvoyDoesNotName(t *testing.T) {
	t.Parallel()
	const rules = `
domain: open
authz: {descriptors: [[path]]}
---
domain: closed
authz: {hosts: [closed.example.com], descriptors: [[path]]}
system: {flow: [{limit: 0}]}
`
	each(t, authzDoors(), func(t *testing.T, door string) {
		s := start(t, door, rules, nameDomain(door, `""`))
		s.want(t, http.StatusOK, "/", "Host", "other.example.com")
		s.want(t, http.StatusTooManyRequests, "/", "Host", "closed.example.com")
	})
}
