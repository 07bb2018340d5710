// Package quota tests the quota service behind real Envoys with envoy/quota.yaml.
package quota

import (
	"net/http"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func startProxy(t *testing.T, upstream *rig.Upstream, replicas ...*rig.Limiter) *rig.Envoy {
	t.Helper()
	return rig.StartEnvoy(t, rig.EnvoyConfig{File: "envoy/quota.yaml", Limiters: replicas, Upstream: upstream.Addr})
}

// admitted sends a tenant's requests one after another, and returns how many passed.
func admitted(proxy *rig.Envoy, tenant string, requests int) (passed int) {
	for range requests {
		if proxy.Get("/", "x-tenant", tenant).Status == http.StatusOK {
			passed++
		}
	}
	return passed
}
