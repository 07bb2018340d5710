package traces_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// secret is in every caller's value and every credential.
const secret = "hunter2"

const rules = `
domain: shop
descriptors:
  - {key: tenant, detailed_metric: true, rate_limit: {name: yearly, unit: year, requests_per_unit: 1}}
  - {key: paced, flow: [{name: pace, limit: 1, per: 1s, queue: 10s, share: local}]}
  - {key: slow, flow: [{limit: 1, per: 1m, queue: 1m}]}
  - {key: trial, shadow_mode: true, rate_limit: {name: trial, unit: year, requests_per_unit: 0}}
authz:
  hosts: ["*"]
  descriptors: [[{key: tenant, from: header.x-tenant}]]
`

func start(t *testing.T, variables string, flags ...string) *rig.Limiter {
	t.Helper()
	return rig.Program{Env: strings.Fields(variables)}.Start(t, rules, append(flags, "--drain", "0s")...)
}

func TestSpansSayWhatWasDecided(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	redis := redistest.Start(t)
	relay := redistest.StartRelay(t, redis.Addr)
	relay.SetRoundTrip(5 * time.Millisecond)
	limiter := start(t, "OTEL_EXPORTER_OTLP_HEADERS=authorization=key", "--tracing-endpoint", c.url, "--redis", relay.URL())
	limiter.AwaitMetric(1, "ext_limiter_redis_up")
	caller := rig.Dial(t, limiter)
	for _, key := range []string{"tenant", "tenant", "paced", "paced", "trial"} {
		caller.Admits(key + "=" + secret)
	}
	caller.Admits(strings.Fields(strings.Repeat("tenant="+secret+" ", 300))...)
	redis.Kill()
	caller.Admits("tenant=another")

	spans := c.stopAndCollect(limiter, 7)
	c.wantRequest("/v1/traces key")
	spans[0].want(t, "limiter.door=ratelimit limiter.domain=shop limiter.verdict=pass limiter.rule= service.name=ext-limiter")
	spans[1].want(t, "limiter.verdict=flow limiter.rule=yearly limiter.reason=over_limit")
	spans[3].want(t, "limiter.verdict=pass limiter.rule=pace")
	spans[4].want(t, "limiter.verdict=pass limiter.shadow_rule=trial")
	spans[5].want(t, "limiter.verdict=flow limiter.rule= limiter.reason=too_many_descriptors")
	if spans[0].attributes["limiter.without_redis"] != nil || !spans[6].attributes["limiter.without_redis"].GetBoolValue() {
		t.Errorf("only the last call was decided without Redis: %v", spans)
	}
	if rules := spans[0].attributes["limiter.rules"].GetArrayValue().GetValues(); len(rules) != 1 || rules[0].GetStringValue() != "yearly" {
		t.Errorf("the rules of the first call are %v", rules)
	}
	if spans[0].number("limiter.redis_ms") < 5 || spans[0].number("limiter.wait_ms") != 0 {
		t.Errorf("the first call waited only for Redis: %v", spans[0])
	}
	held := spans[3]
	lasted := time.Duration(held.GetEndTimeUnixNano() - held.GetStartTimeUnixNano())
	if wait := held.number("limiter.wait_ms"); wait <= 0 || wait > 1000*lasted.Seconds() || held.number("limiter.redis_ms") != 0 {
		t.Errorf("the paced call waited only in its queue: %v", held)
	}
}

func TestACallThatIsCutShortHasASpan(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	limiter := start(t, "", "--tracing-endpoint", c.url)
	rig.Dial(t, limiter).Admits("slow=a")
	leave := startJSON(t, limiter, `{"domain": "shop", "descriptors": [{"entries": [{"key": "slow", "value": "a"}]}]}`)
	limiter.AwaitMetric(1, "ext_limiter_held_calls")
	leave()
	limiter.AwaitMetric(0, "ext_limiter_held_calls")
	c.stopAndCollect(limiter, 2)[1].want(t, "limiter.door=json limiter.verdict=abandoned")
}

// startJSON begins a call, and returns a function that hangs up.
func startJSON(t *testing.T, limiter *rig.Limiter, body string) (leave func()) {
	ctx, cancel := context.WithCancel(t.Context())
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+limiter.HTTP+"/json", strings.NewReader(body))
	go func() {
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			response.Body.Close()
		}
	}()
	return cancel
}

func TestHTTPCallsFollowTheirTraceContext(t *testing.T) {
	t.Parallel()
	const traceID, spanID = "0123456789abcdef0123456789abcdef", "0123456789abcdef"
	c := startCollector(t)
	limiter := start(t, "OTEL_TRACES_SAMPLER=parentbased_always_off OTEL_SERVICE_NAME=mine OTEL_EXPORTER_OTLP_ENDPOINT="+c.url)
	check := func(headers ...string) {
		rig.Get(t, "http://"+limiter.HTTP+"/check/"+secret, append(headers, "x-tenant", secret, "x-forwarded-for", "192.0.2.1")...)
	}
	check()
	check("traceparent", "00-"+traceID+"-"+spanID+"-00")
	check("traceparent", secret)
	check("traceparent", "00-"+traceID+"-"+spanID+"-01", "tracestate", "a="+secret, "baggage", "a="+secret)
	check("x-b3-traceid", traceID, "x-b3-spanid", spanID, "x-b3-sampled", "1")

	request, _ := http.NewRequest(http.MethodPost, "http://"+limiter.HTTP+"/json",
		strings.NewReader(`{"domain": "`+secret+`", "descriptors": [{"entries": [{"key": "a", "value": "b"}]}]}`))
	request.Header.Set("traceparent", "00-"+traceID+"-"+spanID+"-01")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()

	spans := c.stopAndCollect(limiter, 3)
	spans[0].want(t, "limiter.door=check limiter.verdict=flow service.name=mine")
	spans[2].want(t, "limiter.door=json limiter.verdict=pass limiter.domain=")
	for _, s := range spans {
		if s.parent() != traceID+"-"+spanID {
			t.Errorf("%s has the parent %s", s.GetName(), s.parent())
		}
	}
}

func TestRatelimitsVariablesTurnTracingOnAndOff(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	variables := "CONFIG_TYPE=FILE USE_STATSD=false LOG_LEVEL=info OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url
	off := start(t, variables+" TRACING_ENABLED=false")
	rig.Dial(t, off).Admits("tenant=a")
	c.stopAndCollect(off, 0)

	on := start(t, variables+" TRACING_ENABLED=true TRACING_EXPORTER_PROTOCOL=grpc TRACING_SAMPLING_RATE=1.0 "+
		"TRACING_SERVICE_NAME=envoy-ratelimit TRACING_SERVICE_NAMESPACE=gateway TRACING_SERVICE_INSTANCE_ID=pod-1")
	rig.Dial(t, on).Admits("tenant=a")
	c.stopAndCollect(on, 1)[0].want(t, "service.name=envoy-ratelimit service.namespace=gateway service.instance.id=pod-1")
	c.wantRequest("/opentelemetry.proto.collector.trace.v1.TraceService/Export ")
}

// The collector takes the place of the limiter's HTTP port, which these configs do not use.
const (
	envoyTracer = `stat_prefix: shop
                tracing:
                  provider:
                    name: envoy.tracers.opentelemetry
                    typed_config:
                      "@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig
                      service_name: envoy
                      grpc_service: {envoy_grpc: {cluster_name: collector}}`
	collectorCluster = `
  clusters:
    - name: collector
      http2_protocol_options: {}
      load_assignment:
        cluster_name: collector
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}}]}]
`
	flushEachSpan = `
layered_runtime: {layers: [{name: static, static_layer: {tracing.opentelemetry.min_flush_spans: 1}}]}
static_resources:`
)

func TestSpansAreChildrenOfEnvoys(t *testing.T) {
	t.Parallel()
	for _, door := range []string{"ratelimit", "ext_authz", "ext_proc"} {
		t.Run(door, func(t *testing.T) {
			t.Parallel()
			c := startCollector(t)
			limiter := start(t, "", "--tracing-endpoint", c.url, "--tracing-protocol", "grpc", "--tracing-sample-rate", "0")
			envoy := rig.StartEnvoy(t, rig.EnvoyConfig{
				File: "envoy/" + door + ".yaml", Upstream: rig.StartUpstream(t).Addr,
				Limiters: []*rig.Limiter{{GRPC: limiter.GRPC, HTTP: strings.TrimPrefix(c.url, "http://")}},
				Edits: []rig.Edit{
					{Old: "stat_prefix: shop", New: envoyTracer},
					{Old: "\n  clusters:\n", New: collectorCluster},
					{Old: "\nstatic_resources:", New: flushEachSpan},
				},
			})
			envoy.Get("/"+secret, "x-tenant", secret)
			envoy.Get("/"+secret, "x-tenant", secret)
			rig.Dial(t, limiter).Admits("tenant=a") // it has no trace context, and so is not sampled

			spans := c.stopAndCollect(limiter, 2)
			spans[0].want(t, "limiter.verdict=pass limiter.door="+door)
			spans[1].want(t, "limiter.verdict=flow limiter.rule=yearly")
			for _, ours := range spans {
				isParent := func(s span) bool {
					return bytes.Equal(s.GetSpanId(), ours.GetParentSpanId()) && bytes.Equal(s.GetTraceId(), ours.GetTraceId())
				}
				envoy.Await("the parent span", func() bool { return len(c.find(isParent)) == 1 })
				c.find(isParent)[0].want(t, "service.name=envoy")
			}
		})
	}
}

func TestABrokenCollectorIsLoggedOnceAndDelaysNothing(t *testing.T) {
	t.Parallel()
	down := "http://" + proctest.FreeAddr(t).String()
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "bad key "+secret, http.StatusUnauthorized)
	})
	hanging := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	for name, test := range map[string]struct{ url, protocol, cause string }{
		"down over HTTP":     {down, "http", "connection refused"},
		"down over gRPC":     {down, "grpc", "connection refused"},
		"refusing over HTTP": {refusing, "http", "status 401"},
		"refusing over gRPC": {refusing, "grpc", "Unauthenticated"},
		"hanging over HTTP":  {hanging, "http", "in time"},
		"hanging over gRPC":  {hanging, "grpc", "in time"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With these timeouts, a call or a stop that waited for a hanging collector would fail the test.
			limiter := start(t, "OTEL_EXPORTER_OTLP_TIMEOUT=600000 OTEL_BSP_EXPORT_TIMEOUT=600000 OTEL_BSP_MAX_QUEUE_SIZE=4 "+
				"OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2 OTEL_EXPORTER_OTLP_HEADERS=authorization="+secret+","+secret,
				"--tracing-endpoint", test.url+"/"+secret, "--tracing-protocol", test.protocol)
			caller := rig.Dial(t, limiter)
			for range 20 {
				caller.Admits("tenant=a")
			}
			if test.url == hanging {
				limiter.AwaitMetric(16, "ext_limiter_spans_total", `result="dropped"`)
			} else {
				limiter.Await("two batches to fail", func() bool { return limiter.Metric("ext_limiter_spans_total", `result="failed"`) >= 4 })
			}
			code := limiter.Stop()
			log := limiter.Log()
			if code != 0 || strings.Count(log, "spans are not reaching") != 1 || !strings.Contains(log, test.cause) || strings.Contains(log, secret) {
				t.Errorf("the exit code is %d; want one warning with %q, and no secret:\n%s", code, test.cause, log)
			}
		})
	}
}
