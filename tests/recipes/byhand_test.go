//go:build byhand

package recipes

import (
	"net/http"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// These tests need traefik and caddy on PATH, which `make tools` does not install:
//
//	go test -tags byhand ./tests/recipes -run 'Traefik|Caddy'

func TestTraefik(t *testing.T) {
	t.Parallel()
	testProxy(t, func(s site) string {
		addr := proctest.FreeAddr(t).String()
		s.startProxy(addr, "routes.yaml", s.proxyConfig("routes.yaml", addr), "traefik", "--providers.file.filename=routes.yaml",
			"--entrypoints.web.address="+addr, "--global.checknewversion=false", "--global.sendanonymoususage=false")
		rig.Eventually(t, "Traefik to load its routes", func() bool { return newClient(t, addr, 2).get("/").Status == http.StatusOK })
		return addr
	})
}

func TestCaddy(t *testing.T) {
	t.Parallel()
	testProxy(t, func(s site) string {
		addr := proctest.FreeAddr(t).String()
		s.startProxy(addr, "Caddyfile", "{\n\tadmin off\n\tauto_https off\n}\n"+s.proxyConfig("Caddyfile", addr), "caddy", "run")
		return addr
	})
}
