//go:build soak

package soak

import (
	"io"
	"net"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// misbehave is the nth rude client. None of them may open the breaker of /healthy, which one failure would.
func (s *soak) misbehave(n int) {
	const (
		get  = "GET /healthy HTTP/1.1\r\nHost: shop\r\n"
		slow = rig.DelayHeader + ": 2s\r\n"
	)
	clients := []struct{ addr, sends string }{
		{s.envoy.Addr, get + slow + "\r\n"}, // leaves before the response
		{s.envoy.Addr, get + slow + "x-envoy-upstream-rq-timeout-ms: 1\r\n\r\n"},
		{s.envoy.Addr, get + "x-tenant: \xff\xfe\r\n\r\n"},
		{s.envoy.Addr, "POST /healthy HTTP/1.1\r\nHost: shop\r\n" + slow + "Content-Length: 1000\r\n\r\nand no more"},
		{s.grpcAddr, ""},
		{s.grpcAddr, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nnonsense, and no frame"},
	}
	client := clients[n%len(clients)]

	conn, err := net.Dial("tcp", client.addr)
	if err != nil {
		return // that replica is restarting
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, client.sends) // it is free to hang up
	time.Sleep(300 * time.Millisecond)
}
