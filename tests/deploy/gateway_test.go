package deploy_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"

	// The types that a typed_config may name.
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const managerName = "envoy.filters.network.http_connection_manager"

const plainManager = `
stat_prefix: gateway
use_remote_address: true
route_config:
  virtual_hosts:
    - {name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: upstream}}]}
http_filters:
  - name: envoy.filters.http.router
    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
`

const plainCluster = `
load_assignment:
  cluster_name: limiter
  endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {port_value: 8081}}}}]}]
`

// gateway stands in for Istio's ingress gateway: a real Envoy, configured the
// way that istiod would apply the manifests.
type gateway struct {
	manifests manifests
	manager   *hcmv3.HttpConnectionManager
	limiter   *clusterv3.Cluster // under the name that Istio gives the Service
}

func newGateway(t *testing.T) gateway {
	t.Helper()
	g := gateway{
		manifests: readManifests(t),
		manager:   decodeProto(t, toJSON(t, plainManager), &hcmv3.HttpConnectionManager{}),
		limiter:   decodeProto(t, toJSON(t, plainCluster), &clusterv3.Cluster{}),
	}
	service := find[corev1.Service](t, g.manifests, "Service/ext-limiter")
	g.limiter.Name = outbound(service.Name+"."+service.Namespace+".svc.cluster.local", uint32(service.Spec.Ports[0].Port))
	return g
}

// outbound is Istio's name for the cluster of a Service's port.
func outbound(host string, port uint32) string { return fmt.Sprintf("outbound|%d||%s", port, host) }

// apply carries out an EnvoyFilter's patches. One that matches nothing fails the test.
func (g gateway) apply(t *testing.T, name string) {
	t.Helper()
	for _, p := range find[networking.EnvoyFilter](t, g.manifests, "EnvoyFilter/"+name).ConfigPatches {
		value, matched := encodeProto(t, p.Patch.Value), p.Match.GetListener().GetFilterChain().GetFilter()
		switch what := fmt.Sprint(p.Match.Context, p.ApplyTo, p.Patch.Operation, " "+matched.GetName()); what {
		case "GATEWAY HTTP_FILTER INSERT_BEFORE " + managerName:
			g.insertBefore(t, matched.SubFilter.Name, value)
		case "GATEWAY VIRTUAL_HOST MERGE ":
			proto.Merge(g.manager.GetRouteConfig().VirtualHosts[0], decodeProto(t, value, &routev3.VirtualHost{}))
		case "GATEWAY NETWORK_FILTER MERGE " + managerName:
			patch, err := decodeProto(t, value, &listenerv3.Filter{}).GetTypedConfig().UnmarshalNew()
			if err != nil {
				t.Fatal(err)
			}
			proto.Merge(g.manager, patch)
		case "GATEWAY CLUSTER MERGE ":
			if c := p.Match.GetCluster(); outbound(c.GetService(), c.GetPortNumber()) != g.limiter.Name {
				t.Fatalf("%s: %v does not match %s", name, c, g.limiter.Name)
			}
			proto.Merge(g.limiter, decodeProto(t, value, &clusterv3.Cluster{}))
		default:
			t.Fatalf("%s: cannot apply %s", name, what)
		}
	}
}

func (g gateway) indexOf(t *testing.T, filter string) int {
	t.Helper()
	i := slices.IndexFunc(g.manager.HttpFilters, func(f *hcmv3.HttpFilter) bool { return f.Name == filter })
	if i < 0 {
		t.Fatalf("the gateway has no filter %s", filter)
	}
	return i
}

func (g gateway) insertBefore(t *testing.T, next string, filter []byte) {
	t.Helper()
	g.manager.HttpFilters = slices.Insert(g.manager.HttpFilters, g.indexOf(t, next), decodeProto(t, filter, &hcmv3.HttpFilter{}))
}

const bootstrap = `
admin: {address: {socket_address: {port_value: 9901}}}
static_resources:
  listeners:
    - address: {socket_address: {port_value: 10000}}
      filter_chains: [{filters: [{name: %s, typed_config: %s}]}]
  clusters:
    - name: upstream
      load_assignment:
        cluster_name: upstream
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {port_value: 8000}}}}]}]
    - %s
`

func (g gateway) start(t *testing.T, replicas []*rig.Limiter) *rig.Envoy {
	t.Helper()
	manager, err := anypb.New(g.manager)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "gateway.yaml")
	rig.WriteFile(t, file, fmt.Sprintf(bootstrap, managerName, encodeProto(t, manager), encodeProto(t, g.limiter)))
	return rig.StartEnvoy(t, rig.EnvoyConfig{File: file, Limiters: replicas, Upstream: rig.StartUpstream(t).Addr})
}
