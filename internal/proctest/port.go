package proctest

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"testing"
)

// FreeAddr returns a loopback address that nothing listens on, and that stays
// the test's own while its server starts or restarts. The port lies below the
// range that the kernel hands out, and holding the UDP port of the same number
// keeps other tests off it, in any process.
func FreeAddr(t testing.TB) netip.AddrPort {
	t.Helper()
	for range 100 {
		addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 11000+rand.N[uint16](21000))
		claim, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if canBind(addr) {
			return addr
		}
	}
	t.Fatal("found no free port")
	return netip.AddrPort{}
}

// canBind holds forks off, since a child would keep the socket until its exec.
func canBind(addr netip.AddrPort) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}) == nil
}
