package dropin_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/internal/xdstest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// gateway is what Envoy Gateway sets up: an xDS server that demands a client
// certificate, the rate limit service with its Redis, and an Envoy that calls it over TLS.
type gateway struct {
	*service
	xds     *xdstest.Server
	envoy   *rig.Envoy
	metrics string
}

// The variables of Envoy Gateway's Deployment, but for addresses and paths.
const gatewayVariables = `
RUNTIME_ROOT=/data RUNTIME_SUBDIRECTORY=ratelimit RUNTIME_IGNOREDOTFILES=true RUNTIME_WATCH_ROOT=false
LOG_LEVEL=info USE_STATSD=false CONFIG_TYPE=GRPC_XDS_SOTW FORCE_START_WITHOUT_INITIAL_CONFIG=true
CONFIG_GRPC_XDS_SERVER_URL={xds} CONFIG_GRPC_XDS_NODE_ID=envoy-ratelimit CONFIG_GRPC_XDS_SERVER_USE_TLS=true
CONFIG_GRPC_XDS_SERVER_TLS_CACERT={ca} CONFIG_GRPC_XDS_CLIENT_TLS_CERT={cert} CONFIG_GRPC_XDS_CLIENT_TLS_KEY={key}
GRPC_SERVER_USE_TLS=true GRPC_SERVER_TLS_CERT={cert} GRPC_SERVER_TLS_KEY={key} GRPC_SERVER_TLS_CA_CERT={ca}
REDIS_SOCKET_TYPE=tcp REDIS_URL={redis}
USE_PROMETHEUS=true PROMETHEUS_ADDR={metrics} PROMETHEUS_MAPPER_YAML={mapper}`

func startGateway(t *testing.T, firstSample string, args ...string) *gateway {
	t.Helper()
	authority := redistest.NewAuthority(t)
	g := &gateway{xds: xdstest.Start(t, mutualTLS(t, authority)), metrics: proctest.FreeAddr(t).String()}
	g.xds.Send(xdstest.Parse(t, recordedRules(t, firstSample)))

	mapper := filepath.Join(t.TempDir(), "conf.yaml")
	rig.WriteFile(t, mapper, "mappings: [{match: ratelimit_server.*.response_time, name: ratelimit_service_response_time_seconds}]")
	cert, key := authority.Issue("envoy-ratelimit")
	g.service = launch(t, strings.NewReplacer("{xds}", g.xds.Addr, "{ca}", authority.File, "{cert}", cert, "{key}", key,
		"{redis}", redistest.Start(t).Addr, "{metrics}", g.metrics, "{mapper}", mapper).Replace(gatewayVariables), args...)
	g.awaitHealth(http.StatusOK)
	g.awaitText(g.metrics+"/metrics", "ext_limiter_redis_up 1")

	config := filepath.Join(t.TempDir(), "envoy.yaml")
	rig.WriteFile(t, config, envoyConfig(t, authority.File))
	g.envoy = rig.StartEnvoy(t, rig.EnvoyConfig{File: config, Limiters: []*rig.Limiter{{GRPC: g.grpc}}, Upstream: rig.StartUpstream(t).Addr})
	return g
}

func mutualTLS(t *testing.T, authority *redistest.Authority) *tls.Config {
	t.Helper()
	pair, err := tls.LoadX509KeyPair(authority.Issue("127.0.0.1"))
	if err != nil {
		t.Fatal(err)
	}
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM([]byte(rig.ReadFile(t, authority.File)))
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS13}
}

func recordedRules(t *testing.T, sample string) string {
	t.Helper()
	return rig.ReadFile(t, filepath.Join("testdata", sample, "ratelimit-config.json"))
}

// envoyConfig has the recorded filters, and each recorded route at /SAMPLE/N.
func envoyConfig(t *testing.T, caFile string) string {
	t.Helper()
	type object = map[string]any
	paths, _ := filepath.Glob("testdata/*/envoy.json")
	var filters, routes []object
	for _, path := range paths {
		var recorded struct {
			Filters []object `json:"http_filters"`
			Routes  []object
		}
		if err := json.Unmarshal([]byte(rig.ReadFile(t, path)), &recorded); err != nil {
			t.Fatal(err)
		}
		if len(recorded.Filters) > len(filters) { // the first is the same in all
			filters = recorded.Filters
		}
		for i, route := range recorded.Routes {
			route["match"] = object{"path": fmt.Sprintf("/%s/%d", filepath.Base(filepath.Dir(path)), i)}
			route["route"] = object{"cluster": "upstream"}
			routes = append(routes, route)
		}
	}
	for _, filter := range filters {
		filter["typed_config"].(object)["timeout"] = "20s" // a busy machine must not make a call late
	}
	filters = append(filters, object{"name": "router", "typed_config": object{"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}})
	filtersText, _ := json.Marshal(filters)
	routesText, _ := json.Marshal(routes)
	return fmt.Sprintf(rig.ReadFile(t, "testdata/envoy.yaml"), filtersText, routesText, caFile)
}

// wantStatuses sends a request for each status.
func (g *gateway) wantStatuses(want, path string, headers ...string) {
	g.t.Helper()
	var got []string
	for range strings.FieldsSeq(want) {
		got = append(got, fmt.Sprint(g.envoy.Get(path, headers...).Status))
	}
	if strings.Join(got, " ") != want {
		g.t.Errorf("%s %v: got %v, want %s", path, headers, got, want)
	}
}

// wantRecordedMetrics wants the series that envoyproxy/ratelimit had after the same requests.
func (g *gateway) wantRecordedMetrics(sample string) {
	g.t.Helper()
	g.wantMetrics(rig.ReadFile(g.t, filepath.Join("testdata", sample, "metrics.txt")))
}

func (g *gateway) wantMetrics(lines string) {
	g.t.Helper()
	metrics := rig.Get(g.t, "http://"+g.metrics+"/metrics").Body
	for line := range strings.Lines(lines) {
		if !strings.Contains(metrics, line) {
			g.t.Errorf("the metrics lack %s", line)
		}
	}
}

// load sends rules, which must be accepted.
func (g *gateway) load(rules string) {
	g.t.Helper()
	if fault := g.xds.Push(xdstest.Parse(g.t, rules)).GetErrorDetail(); fault != nil {
		g.t.Fatal(fault.GetMessage())
	}
}

func TestEnvoyGatewaysPolicies(t *testing.T) {
	t.Parallel()
	avoidTheEndOf(time.Hour, 20*time.Second)
	g := startGateway(t, "headers")

	g.wantStatuses("200 200 429 429", "/headers/0", "x-plan", "free")
	g.wantStatuses("200 200 200 429 429 429", "/headers/0", "x-user", "alice")
	g.wantStatuses("200 429", "/headers/0", "x-agent", "bot1", "x-role", "guest")
	g.wantStatuses("200", "/headers/0", "x-agent", "bot1", "x-role", "admin")
	g.wantRecordedMetrics("headers")
	g.wantMetrics(`ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} 12
ratelimit_service_response_time_seconds_bucket{grpc_method="ShouldRateLimit",le="+Inf"} 12
ratelimit_service_config_load_success 1
`)

	g.load(recordedRules(t, "cidr"))
	g.wantStatuses("200 200 429 429", "/cidr/0")
	g.wantRecordedMetrics("cidr")

	g.load(recordedRules(t, "shared"))
	g.wantStatuses("200 200", "/shared/0")
	g.wantStatuses("200 429", "/shared/1")
	g.wantRecordedMetrics("shared")

	g.load(recordedRules(t, "cost"))
	g.wantStatuses("200 200 429", "/cost/0", "x-big", "b")
	g.Await("response costs to spend the limit", func() bool { return g.envoy.Get("/cost/0", "x-user", "alice").Status == http.StatusTooManyRequests })

	g.load(recordedRules(t, "units"))
	g.wantStatuses("429", "/units/0", "x-ban", "1")
	g.wantStatuses("200 200 200 200 200 429", "/units/0")

	g.load(recordedRules(t, "limit-from-metadata"))
	g.wantStatuses("200 200 429", "/limit-from-metadata/0", "x-user", "alice")
	g.wantRecordedMetrics("limit-from-metadata")

	g.load(recordedRules(t, "same-selector-twice"))
	avoidTheEndOf(time.Minute, 2*time.Second)
	g.wantStatuses("200 429", "/same-selector-twice/0") // Envoy sends the descriptor twice

	g.load(recordedRules(t, "duplicate-entry"))
	g.wantStatuses("200 200 429", "/duplicate-entry/0")
	g.load(strings.NewReplacer(`:100}`, `:3}`, `:2}`, `:50}`).Replace(recordedRules(t, "duplicate-entry")))
	g.wantStatuses("200 429", "/duplicate-entry/0") // the other of the two limits, which has counted the first two

	g.wantLog("GRPC_SERVER_TLS_CA_CERT", "RUNTIME_ROOT", "RUNTIME_WATCH_ROOT", "charges no other")
}

func TestEnvoyGatewayWithRuleFilesAndFaults(t *testing.T) {
	t.Parallel()
	const route = "httproute/default/headers/rule/0/match/0/api_example_com"
	file := filepath.Join(t.TempDir(), "more.yaml")
	_, example, _ := strings.Cut(rig.ReadFile(t, rig.Path("docs/xds.md")), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	rig.WriteFile(t, file, example)
	avoidTheEndOf(time.Hour, 20*time.Second)
	g := startGateway(t, "headers", "--rules", file)
	g.wantStatuses("200 429", "/headers/0", "x-plan", "free")
	g.wantStatuses("429", "/headers/0", "x-user", "mallory")
	g.wantStatuses("200 200 200 429", "/headers/0", "x-user", "alice")

	query := url.Values{"domain": {"default/eg/http"}, "descriptor": {route + "=" + route + ",rule-1-match-0=bob"}}
	g.awaitText(g.admin+"/explain?"+query.Encode(), "xds:default/eg/http:descriptors[0][1]")

	// An edit keeps the counts.
	rules := recordedRules(t, "headers")
	g.load(strings.Replace(rules, `"requests_per_unit":3`, `"requests_per_unit":4`, 1))
	g.wantStatuses("200 429", "/headers/0", "x-user", "alice")

	g.xds.Push(xdstest.Parse(t, strings.Replace(rules, `"HOUR"`, `"UNKNOWN"`, 1)))
	g.awaitText(g.admin+"/", "rate_limit has no unit")
	g.awaitText(g.metrics+"/metrics", "ext_limiter_last_reload_ok 0")
	g.wantStatuses("200 200 200 200 429", "/headers/0", "x-user", "bob")

	g.xds.Stop()
	g.awaitText(g.admin+"/", "cannot get rules from")
	g.awaitText(g.metrics+"/metrics", "ext_limiter_xds_connected 0")
	g.wantStatuses("429", "/headers/0", "x-user", "bob")
	g.awaitHealth(http.StatusOK)
	g.wantLog("rate_limit has no unit", "cannot get rules from")

	g.xds.Restart()
	g.load(strings.Replace(rules, `"requests_per_unit":3`, `"requests_per_unit":5`, 1))
	g.wantStatuses("200 429", "/headers/0", "x-user", "bob")
	g.awaitText(g.metrics+"/metrics", "ext_limiter_last_reload_ok 1")
	g.awaitText(g.metrics+"/metrics", "ext_limiter_xds_connected 1")
}
