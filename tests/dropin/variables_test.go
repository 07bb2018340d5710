package dropin_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/internal/xdstest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const shopRules = `
domain: shop
descriptors:
  - {key: user, rate_limit: {unit: year, requests_per_unit: 1}, metadata: {tier: free}}
  - {key: team, rate_limit: {unit: year, requests_per_unit: 3}}
`

func dial(t *testing.T, target string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// ask makes a call with a descriptor for each key, whose value is "a".
func ask(t *testing.T, conn *grpc.ClientConn, keys ...string) (*rls.RateLimitResponse, error) {
	request := &rls.RateLimitRequest{Domain: "shop", HitsAddend: 1}
	for _, key := range keys {
		request.Descriptors = append(request.Descriptors, &common.RateLimitDescriptor{Entries: []*common.RateLimitDescriptor_Entry{{Key: key, Value: "a"}}})
	}
	return rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), request)
}

func wantCodes(t *testing.T, conn *grpc.ClientConn, want string, keys ...string) {
	t.Helper()
	for i, code := range strings.Fields(want) {
		if response, err := ask(t, conn, keys...); response.GetOverallCode().String() != code {
			t.Errorf("call %d for %v: got %v, %v; want %s", i+1, keys, response, err, code)
		}
	}
}

// wantSharedLimit starts two replicas, which must share the limit on a user through Redis.
func wantSharedLimit(t *testing.T, variables string) {
	t.Helper()
	variables += shopFolder(t)
	replicas := []*service{launch(t, variables), launch(t, variables)}
	for i, want := range []string{"OK", "OVER_LIMIT"} {
		replicas[i].awaitHealth(http.StatusOK)
		replicas[i].awaitText(replicas[i].http+"/metrics", "ext_limiter_redis_up 1")
		wantCodes(t, dial(t, replicas[i].grpc), want, "user")
	}
}

func TestIstiosSample(t *testing.T) {
	t.Parallel()
	wantSharedLimit(t, "LOG_LEVEL=debug REDIS_SOCKET_TYPE=tcp USE_STATSD=false RUNTIME_WATCH_ROOT=false RUNTIME_IGNOREDOTFILES=true "+
		"REDIS_PORT=tcp://10.0.0.1:6379 REDIS_URL="+redistest.Start(t).Addr)
}

func TestRedisTypeSentinel(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	_, masterName, _ := strings.Cut(sentinel.URL(), "master_name=")
	wantSharedLimit(t, "USE_STATSD=false REDIS_SOCKET_TYPE=tcp REDIS_TYPE=SENTINEL REDIS_URL="+masterName+","+sentinel.Watcher.Addr)
}

func TestRedisTypeCluster(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartCluster(t).Nodes
	wantSharedLimit(t, "USE_STATSD=false REDIS_SOCKET_TYPE=tcp REDIS_TYPE=CLUSTER REDIS_URL="+nodes[0].Addr+","+nodes[1].Addr)
}

func TestRedisTLSWithAnyName(t *testing.T) {
	t.Parallel()
	authority := redistest.NewAuthority(t)
	variables := "USE_STATSD=false REDIS_SOCKET_TYPE=tcp REDIS_TLS=true REDIS_TLS_SKIP_HOSTNAME_VERIFICATION=true REDIS_URL=" + authority.Start("elsewhere").Addr
	wantSharedLimit(t, variables+" REDIS_TLS_CACERT="+authority.File)

	stranger := launch(t, variables+shopFolder(t)+"REDIS_TLS_CACERT="+redistest.NewAuthority(t).File)
	stranger.Await("the certificate to be refused", func() bool { return strings.Contains(stranger.Log(), "unknown authority") })
}

func TestSockets(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	redistest.Start(t, "--unixsocket", filepath.Join(folder, "redis"), "--user", "limiter", "on", ">hunter2:@", "~*", "+@all")
	variables := shopFolder(t) + "USE_STATSD=false LOG_LEVEL=trace LOG_FORMAT=json REDIS_AUTH=limiter:hunter2:@ " +
		"REDIS_URL=" + filepath.Join(folder, "redis") + " GRPC_UDS=" + filepath.Join(folder, "grpc")

	for range 2 { // the second finds the socket that the first left behind
		s := launch(t, variables)
		s.awaitHealth(http.StatusOK)
		s.awaitText(s.http+"/metrics", "ext_limiter_redis_up 1")
		wantCodes(t, dial(t, "unix://"+filepath.Join(folder, "grpc")), "OK", "team")
		s.wantLog(`"@timestamp":`, `"level":"info","@message":"serving"`)
		if strings.Contains(s.Log(), "hunter2") {
			t.Errorf("the log has the password:\n%s", s.Log())
		}
		s.Kill()
	}
}

func TestAnswers(t *testing.T) {
	t.Parallel()
	s := launch(t, shopFolder(t)+"USE_STATSD=false QUOTA_MODE=true RESPONSE_DYNAMIC_METADATA=true "+
		"LIMIT_RESPONSE_HEADERS_ENABLED=true LIMIT_REMAINING_HEADER=Left GRPC_MAX_CONNECTION_AGE=1s", "-stray")
	s.awaitHealth(http.StatusOK)
	conn := dial(t, s.grpc)

	response, err := ask(t, conn, "team", "user")
	if err != nil {
		t.Fatal(err)
	}
	var headers string
	for _, header := range response.GetResponseHeadersToAdd() {
		headers += fmt.Sprintf("%s:%s ", header.GetKey(), header.GetValue())
	}
	if !strings.HasPrefix(headers, "RateLimit-Limit:1 Left:0 RateLimit-Reset:") {
		t.Errorf("the headers are %s", headers)
	}
	const want = `{"descriptors":[{"entries":["team=a"]},{"entries":["user=a"]}],"domain":"shop","hitsAddend":1,"metadata":{"tier":"free"}}`
	if got, _ := json.Marshal(response.GetDynamicMetadata().AsMap()); string(got) != want {
		t.Errorf("the metadata is %s, want %s", got, want)
	}
	wantCodes(t, conn, "OK OK OVER_LIMIT", "team", "user") // the user's quota is spent, but not the team's

	s.Await("the connection to reach its age", func() bool { return conn.GetState() == connectivity.Idle })
}

func TestStatsd(t *testing.T) {
	t.Parallel()
	statsd, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer statsd.Close()
	_, port, _ := net.SplitHostPort(statsd.LocalAddr().String())
	s := launch(t, shopFolder(t)+"STATSD_HOST=127.0.0.1 STATSD_PROTOCOL=udp STATS_FLUSH_INTERVAL=1h STATSD_PORT="+port, "--drain", "0s")
	s.awaitHealth(http.StatusOK)
	wantCodes(t, dial(t, s.grpc), "OK OVER_LIMIT OVER_LIMIT", "user")
	s.Signal(syscall.SIGTERM) // which flushes

	packet := make([]byte, 2000)
	_ = statsd.SetReadDeadline(time.Now().Add(rig.LongDeadline))
	n, _, err := statsd.ReadFrom(packet)
	for _, line := range []string{"ratelimit.service.rate_limit.shop.user.over_limit:2|c\n", "ratelimit_server.ShouldRateLimit.total_requests:3|c\n", ".response_time:"} {
		if !strings.Contains(string(packet[:n]), line) {
			t.Errorf("%q is not in %q: %v", line, packet[:n], err)
		}
	}
}

func TestBeforeTheFirstRules(t *testing.T) {
	t.Parallel()
	server := xdstest.Start(t, nil)
	metrics := proctest.FreeAddr(t).String()
	variables := "USE_STATSD=false CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_NODE_ID=" + xdstest.Node + " CONFIG_GRPC_XDS_SERVER_URL=" + server.Addr
	waiting := launch(t, variables)
	rig.Eventually(t, "a request for rules", func() bool { return len(server.Requests()) > 0 })
	forced := launch(t, variables+" FORCE_START_WITHOUT_INITIAL_CONFIG=true HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED=true "+
		"USE_PROMETHEUS=true PROMETHEUS_PATH=/stats PROMETHEUS_ADDR="+metrics, "--xds-wait", "1ms")

	forced.awaitHealth(http.StatusServiceUnavailable)
	forced.awaitText(metrics+"/stats", "ratelimit_service_config_load_success 0")
	conn := dial(t, forced.grpc)
	if _, err := ask(t, conn, "user"); status.Code(err) != codes.Unavailable {
		t.Errorf("a call before the first rules got %v", err)
	}
	if waiting.health() != 0 {
		t.Error("without a forced start, the service listens before it has rules")
	}

	const typeURL = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig"
	server.Send(xdstest.Parse(t, fmt.Sprintf(`{"type_url": %q, "resources": [{"@type": %[1]q, "domain": "shop"}]}`, typeURL)))
	waiting.awaitHealth(http.StatusOK)
	forced.awaitHealth(http.StatusOK)

	server.Send(xdstest.Parse(t, fmt.Sprintf(`{"type_url": %q}`, typeURL)))
	forced.awaitHealth(http.StatusServiceUnavailable)
	wantCodes(t, conn, "OK", "user")
}
