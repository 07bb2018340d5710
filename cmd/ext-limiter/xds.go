package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/xds"
)

// xdsFlags are the flags of serve that say which control plane has the rules.
type xdsFlags struct {
	Addr     string        `name:"xds" placeholder:"ADDR" help:"Get rules from this xDS server, such as Envoy Gateway. Files in --rules then add to those rules."`
	Node     string        `name:"xds-node" default:"default" help:"The node id to send. The server picks the rules by it."`
	Metadata string        `name:"xds-metadata" placeholder:"K=V,K=V" help:"The node metadata to send."`
	Headers  string        `name:"xds-headers" placeholder:"K:V,K:V" help:"gRPC headers to send. If one is secret, prefer the variable."`
	Wait     time.Duration `name:"xds-wait" default:"5s" help:"How long to wait for the first rules before the ports open. 0 waits forever."`
	MaxBytes int           `name:"xds-max-bytes" placeholder:"N" help:"The largest update to accept, in bytes. Updates of up to 64 MiB are always accepted."`

	TLS           bool   `name:"xds-tls" help:"Connect with TLS. Any --xds-tls-* flag turns this on."`
	TLSCA         string `name:"xds-tls-ca" placeholder:"FILE" help:"Trust these CAs, in PEM, instead of the system's. The three TLS files are read for each connection."`
	TLSCert       string `name:"xds-tls-cert" placeholder:"FILE" help:"A client certificate chain for the server, in PEM."`
	TLSKey        string `name:"xds-tls-key" placeholder:"FILE" help:"The private key of that certificate, in PEM."`
	TLSServerName string `name:"xds-tls-server-name" placeholder:"NAME" help:"The name to expect in the server's certificate. The default is the host in --xds."`
}

// Validate is called by kong.
func (f *xdsFlags) Validate() error {
	server, err := f.server()
	switch {
	case err != nil:
		return err
	case (f.TLSCert == "") != (f.TLSKey == ""):
		return errors.New("give both --xds-tls-cert and --xds-tls-key, or neither")
	case f.Addr == "" && server.TLS != nil:
		return errors.New("the --xds-tls flags need --xds")
	case f.Wait < 0:
		return errors.New("--xds-wait cannot be negative")
	}
	return nil
}

func (f *xdsFlags) server() (xds.Server, error) {
	metadata, ok := parsePairs(f.Metadata, "=")
	if !ok {
		return xds.Server{}, errors.New("--xds-metadata: write KEY=VALUE,KEY=VALUE")
	}
	headers, ok := parsePairs(f.Headers, ":")
	if !ok {
		return xds.Server{}, errors.New("--xds-headers: write NAME:VALUE,NAME:VALUE")
	}
	server := xds.Server{Addr: f.Addr, Node: f.Node, Metadata: metadata, Headers: headers, MaxBytes: f.MaxBytes}
	security := xds.TLS{CA: f.TLSCA, Cert: f.TLSCert, Key: f.TLSKey, ServerName: f.TLSServerName}
	if f.TLS || security != (xds.TLS{}) {
		server.TLS = &security
	}
	return server, nil
}

// open starts to follow the server, and waits for its first rules.
func (f *xdsFlags) open(ctx context.Context, live *descriptors.Live, stops <-chan os.Signal, log *slog.Logger) (*xds.Source, error) {
	server, err := f.server()
	if err != nil {
		return nil, err
	}
	source, err := xds.New(server, live, log)
	if err != nil {
		return nil, fmt.Errorf("--xds: %w", err)
	}
	go source.Run(ctx)

	var waited <-chan time.Time
	if f.Wait > 0 {
		waited = time.After(f.Wait)
	}
	select {
	case <-source.Loaded():
	case <-waited:
		log.Warn("starting without the xDS server's rules; rate limit calls for its domains fail until they come", "server", f.Addr)
	case <-stops:
		return nil, errStopped
	}
	return source, nil
}
