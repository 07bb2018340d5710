package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

// A refused client tries again at once, so each cause is logged once in a period, and only so many causes.
const (
	refusalLogPeriod = time.Minute
	maxRefusalCauses = 10
)

// Credentials is gRPC's TLS for a server, and logs the handshakes that fail. gRPC
// itself is silent about them, while an Envoy that cannot connect admits every request.
func Credentials(config *tls.Config, log *slog.Logger) credentials.TransportCredentials {
	return &loggingCredentials{TransportCredentials: credentials.NewTLS(config), log: log}
}

type loggingCredentials struct {
	credentials.TransportCredentials
	log *slog.Logger

	mu          sync.Mutex
	periodStart time.Time
	logged      map[string]bool // the causes of this period
}

func (c *loggingCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err == nil || isHangUp(err) {
		return conn, info, err
	}
	cause := fmt.Sprintf("%.300s", err) // it may quote the client's certificate
	// The words on an expired certificate end with the time, which would make each try a new cause.
	kind, _, _ := strings.Cut(cause, "current time")
	if c.isNews(time.Now(), kind) {
		c.log.Warn("a TLS handshake on the gRPC port failed; if the client is Envoy, its requests are not being checked",
			"client", raw.RemoteAddr().String(), "cause", cause)
	}
	return nil, nil, err
}

// isHangUp reports whether the client only left or fell silent, as a probe of the port does.
func isHangUp(err error) bool {
	network, isNetwork := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || isNetwork && network.Op == "read"
}

func (c *loggingCredentials) isNews(now time.Time, cause string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.periodStart) >= refusalLogPeriod {
		c.periodStart = now
		c.logged = map[string]bool{}
	}
	if c.logged[cause] || len(c.logged) >= maxRefusalCauses {
		return false
	}
	c.logged[cause] = true
	return true
}
