package proctest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
)

// FreeAddr returns a loopback address that nothing listens on. Its port lies
// below the range that the kernel hands out, so no connection takes it while
// a server starts or restarts.
func FreeAddr(t testing.TB) netip.AddrPort {
	t.Helper()
	for range 100 {
		addr := netip.MustParseAddrPort(fmt.Sprintf("127.0.0.1:%d", 11000+rand.IntN(21000)))
		if l, err := net.Listen("tcp", addr.String()); err == nil {
			l.Close()
			return addr
		}
	}
	t.Fatal("found no free port")
	return netip.AddrPort{}
}
