package certs

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc/credentials"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
)

// A port is the server's side of TLS, with a client authority.
type port struct {
	t           *testing.T
	authority   *redistest.Authority
	credentials credentials.TransportCredentials
	log         strings.Builder
}

func newPort(t *testing.T, clientNames ...string) *port {
	p := &port{t: t, authority: redistest.NewAuthority(t)}
	log := slog.New(slog.NewTextHandler(&p.log, nil))
	cert, key := p.authority.Issue("limiter")
	config, err := Open(Files{Cert: cert, Key: key, ClientCA: p.authority.File, ClientNames: clientNames}, log)
	if err != nil {
		t.Fatal(err)
	}
	p.credentials = Credentials(config, log)
	return p
}

// accepts reports whether the handshake of a client succeeds. Without an authority, the client shows no certificate.
func (p *port) accepts(authority *redistest.Authority, name string) bool {
	config := &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}
	if authority != nil {
		pair, err := tls.LoadX509KeyPair(authority.Issue(name))
		if err != nil {
			p.t.Fatal(err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return p.handshake(func(conn net.Conn) { _, _ = io.Copy(io.Discard, tls.Client(conn, config)) })
}

func (p *port) handshake(client func(net.Conn)) bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		p.t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err == nil {
			client(conn)
			conn.Close()
		}
	}()
	conn, err := listener.Accept()
	if err != nil {
		p.t.Fatal(err)
	}
	defer conn.Close()
	_, _, err = p.credentials.ServerHandshake(conn)
	return err == nil
}

func TestAClientsNameIsMatchedAsAHostName(t *testing.T) {
	for _, test := range []struct {
		allowed, inCertificate string
		want                   bool
	}{
		{"envoy.mesh.test", "*.mesh.test", true},
		{"*.mesh.test", "*.mesh.test", true},
		{"Envoy.Mesh.Test.", "envoy.mesh.test", true},
		{"10.0.0.1", "10.0.0.1", true},
		{"a.envoy.mesh.test", "*.mesh.test", false},
		{"mesh.test", "*.mesh.test", false},
		{"*.mesh.test", "envoy.mesh.test", false},
		{"spiffe://envoy.mesh.test", "*.mesh.test", false},
	} {
		p := newPort(t, test.allowed)
		if got := p.accepts(p.authority, test.inCertificate); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestEachKindOfRefusalIsLoggedOnce(t *testing.T) {
	p := newPort(t, "envoy.test")
	stranger := redistest.NewAuthority(t)
	for range 2 {
		p.accepts(p.authority, "envoy.test")
		p.accepts(p.authority, "other.test")
		p.accepts(stranger, "envoy.test")
		p.accepts(nil, "")
		p.handshake(func(conn net.Conn) { _, _ = io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") })
		p.handshake(func(net.Conn) {}) // a probe of the port
	}
	log := p.log.String()
	causes := []string{"other.test", "unknown authority", "didn't provide a certificate", "does not look like a TLS handshake"}
	for _, cause := range causes {
		if !strings.Contains(log, cause) {
			t.Errorf("the log lacks %q", cause)
		}
	}
	if strings.Count(log, "\n") != len(causes) {
		t.Errorf("want %d lines:\n%s", len(causes), log)
	}
}
