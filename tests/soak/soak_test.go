//go:build soak

// Package soak runs steady traffic through real Envoys while rules change, keys
// flood the table, clients misbehave, replicas restart and Redis fails. It checks
// that no call fails, that limits hold, that spent quotas stay spent, that no slot
// or breaker sticks, and that memory and goroutines stay flat. `make soak` runs it.
//
// What is expected comes from counting the answers that clients got, never from the engine.
package soak

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/xdstest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

var duration = flag.Duration("duration", 15*time.Minute, "how long the traffic runs, at least") //nolint:gochecknoglobals // go test parses flags before any test starts

func TestMain(m *testing.M) { rig.Main(m) }

const (
	windowLimit   = 50 // in 5 s
	pace          = 20 // a second
	slots         = 5
	longSlots     = 2
	customerLimit = 20
	meterLimit    = 1_000_000
	maxKeys       = 10_000
)

// rules differ from one revision to the next in a limit that no tenant reaches.
func rules(revision int) string {
	return fmt.Sprintf(`domain: shop
descriptors:
  - key: tenant
    flow: [{limit: %d, per: 2s}]
  - {key: path, value: /window, flow: [{limit: %d, per: 5s}]}
  - {key: path, value: /paced, flow: [{limit: %d, queue: 200ms}]}
  - {key: path, value: /slots, flow: [{concurrency: %d, max_hold: 10s}]}
  - {key: path, value: /long, flow: [{concurrency: %d, max_hold: 3s}]}
  - {key: path, value: /flaky, degrade: [{error_ratio: 0.5, window: 2s, open_for: 1s}]}
  - {key: path, value: /healthy, degrade: [{error_count: 1, window: 10s, open_for: 10s}]}
  - {key: path, value: /metered, flow: [{limit: %d, per: 720h}]}
  - {key: customer, flow: [{name: allowance, limit: %d, per: 720h}]}
  - {key: flood, flow: [{limit: 1, per: 24h}]}
  - {key: team, flow: [{limit: %d}]}
  - {key: team, value: saver, flow: [{limit: %d, per: 720h}]}
`, 1000+revision, windowLimit, pace, slots, longSlots, meterLimit, customerLimit, teamRate, teamQuota)
}

// soak is one installation under test, and a record of what was done to it.
type soak struct {
	*testing.T
	xds      *xdstest.Server
	replicas []*rig.Limiter
	callers  []rig.Caller // one for each replica
	grpcAddr string       // of the first replica
	envoy    *rig.Envoy
	upstream *rig.Upstream
	traffic  sync.RWMutex // each request holds it for reading, so that a lone replica can restart unasked

	cycle    int
	events   map[string]int
	troubles []trouble
	spent    []string  // descriptors that must be refused from now on
	usage    [][]usage // of each replica, since its last restart
}

func TestSoak(t *testing.T) {
	for name, start := range map[string]func(*testing.T) storage{"Redis": onRedis, "twemproxy": behindProxy, "state file": inStateFile} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := start(t)
			install(t, store).run(store)
		})
	}
}

func install(t *testing.T, store storage) *soak {
	s := &soak{T: t, xds: xdstest.Start(t, nil), upstream: rig.StartUpstream(t), events: map[string]int{}}
	s.sendGatewayLimit()
	flags := append([]string{"--xds", s.xds.Addr, "--xds-node", xdstest.Node, "--max-keys", fmt.Sprint(maxKeys)}, store.flags...)
	for range store.replicas {
		replica := rig.StartLimiter(t, rules(0), flags...)
		s.replicas = append(s.replicas, replica)
		s.callers = append(s.callers, rig.Dial(t, replica))
	}
	s.grpcAddr = s.replicas[0].GRPC
	s.usage = make([][]usage, len(s.replicas))
	s.awaitSharing()
	s.envoy = rig.StartEnvoy(t, rig.EnvoyConfig{File: "envoy/ratelimit.yaml", Limiters: s.replicas, Upstream: s.upstream.Addr, Workers: 2})
	return s
}

func (s *soak) run(store storage) {
	start := time.Now()
	s.blockCustomer()
	calls := s.callStreams()
	quotas := s.startQuotaProxy()
	streams := slices.Concat(calls, quotas.streams())
	stop := s.startTraffic(streams)
	for s.cycle = 1; time.Since(start) < *duration && !s.Failed(); s.cycle++ {
		s.reload()
		s.updateOverXDS()
		s.spendAndRaiseAllowance()
		s.flood()
		for _, fault := range store.faults {
			// Restarts end early, since only a process that lives long can show a leak.
			if !fault.restarts || time.Since(start) < *duration/3 {
				s.stayCalm()
				s.suffer(fault)
			}
		}
		s.stayCalm()
	}
	stop()

	s.Logf("ran for %v", time.Since(start).Round(time.Second))
	for _, event := range slices.Sorted(maps.Keys(s.events)) {
		s.Logf("%s: %d times", event, s.events[event])
	}
	s.checkStatuses(streams)
	s.checkCalls(calls)
	s.checkCeilings(streams)
	s.checkMeter(calls)
	s.checkLongQuota(quotas.saver)
	s.checkNothingSticks()
	s.checkUsage()
}

func (s *soak) awaitSharing() {
	if len(s.replicas) == 1 {
		return
	}
	for _, l := range s.replicas {
		l.AwaitMetric(1, "ext_limiter_redis_up")
		l.AwaitMetric(float64(len(s.replicas)), "ext_limiter_redis_replicas")
	}
}

// stayCalm lasts longer than any short window, so that there are whole windows in which the
// limits must be exact. Meanwhile requests that outlast their max_hold must keep their slots.
func (s *soak) stayCalm() {
	time.Sleep(time.Second) // for the slots of the last calm to be freed
	var long sync.WaitGroup
	defer long.Wait()
	defer s.upstream.Release()
	for range longSlots {
		long.Go(func() { s.wantStatus(http.StatusOK, "a long request", "/long", rig.HoldHeader, "yes") })
	}
	for range 6 {
		time.Sleep(time.Second)
		s.wantStatus(http.StatusTooManyRequests, "a request beside the long ones", "/long")
		s.measureUsage()
	}
	s.checkSpent("in a calm")
	s.events["long requests kept their slots"]++
}

func (s *soak) wantStatus(want int, what, path string, headers ...string) {
	got := s.envoy.Get(path, headers...).Status
	if got != want {
		s.Errorf("cycle %d: %s got %d, want %d", s.cycle, what, got, want)
	}
}

func (s *soak) suffer(f fault) {
	start := time.Now()
	f.happen(s)
	s.awaitSharing()
	s.checkSpent("after " + f.name)
	s.troubles = append(s.troubles, trouble{span{start, time.Now()}, f})
	s.events[f.name]++
}

func (s *soak) checkNothingSticks() {
	start := time.Now()
	inARow := 0
	rig.Eventually(s, "the breaker to close", func() bool {
		inARow++
		if s.envoy.Get("/flaky").Status != http.StatusOK {
			inARow = 0
		}
		return inARow == 20
	})
	rig.Eventually(s, "every slot to be free, and the limit in force", func() bool { return s.envoy.Capacity(s.upstream, 2*slots, "/slots") == slots })
	s.Logf("%v after the traffic, the breaker was closed and all %d slots were free", time.Since(start).Round(time.Millisecond), slots)
}
