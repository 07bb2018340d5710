//go:build soak

// Package soak runs steady traffic through a real Envoy and two replicas while
// rules reload, replicas restart and Redis fails. It checks that no call
// fails, that limits hold, that no slot or breaker sticks, and that memory and
// goroutines stay flat. `make soak` runs it.
package soak

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

var duration = flag.Duration("duration", 15*time.Minute, "how long the traffic runs, at least") //nolint:gochecknoglobals // go test parses flags before any test starts

func TestMain(m *testing.M) { rig.Main(m) }

const (
	windowLimit = 50 // in 5 s
	pace        = 20 // a second
	slots       = 5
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
  - {key: path, value: /flaky, degrade: [{error_ratio: 0.5, window: 2s, open_for: 1s}]}
`, 1000+revision, windowLimit, pace, slots)
}

// soak is the system under test, and a record of what was done to it.
type soak struct {
	*testing.T
	redis    *redistest.Server
	replicas []*rig.Limiter
	envoy    *rig.Envoy
	upstream *rig.Upstream

	events  map[string]int
	outages []span
	usage   [][]usage // of each replica, since its last restart
}

func TestSoak(t *testing.T) {
	s := &soak{T: t, redis: redistest.Start(t), upstream: rig.StartUpstream(t), events: map[string]int{}}
	for range 2 {
		s.replicas = append(s.replicas, rig.StartLimiter(t, rules(0), "--redis", s.redis.URL()))
	}
	s.usage = make([][]usage, len(s.replicas))
	s.awaitSharing()
	s.envoy = rig.StartEnvoy(t, rig.EnvoyConfig{File: "envoy/ratelimit.yaml", Limiters: s.replicas, Upstream: s.upstream.Addr, Workers: 2})

	start := time.Now()
	streams, stop := s.startTraffic()
	for time.Since(start) < *duration {
		// Restarts end early, since only a process that lives long can show a leak.
		if time.Since(start) < *duration/3 {
			s.restartInTurn()
		}
		s.reload()
		s.outage("Redis frozen", s.redis.Freeze, s.redis.Thaw)
		s.redis.Do("SCRIPT", "FLUSH")
		s.events["scripts flushed"]++
		s.outage("Redis killed and restarted empty", s.redis.Kill, s.redis.Restart)
	}
	stop()

	t.Logf("ran for %v", time.Since(start).Round(time.Second))
	for _, event := range slices.Sorted(maps.Keys(s.events)) {
		t.Logf("%s: %d times", event, s.events[event])
	}
	s.checkCalls(streams)
	s.checkCeilings(streams)
	s.checkNothingSticks()
	s.checkUsage()
}

func (s *soak) awaitSharing() {
	for _, l := range s.replicas {
		l.AwaitMetric(1, "ext_limiter_redis_up")
		l.AwaitMetric(float64(len(s.replicas)), "ext_limiter_redis_replicas")
	}
}

func (s *soak) restartInTurn() {
	for i, l := range s.replicas {
		if code := l.Stop(); code != 0 {
			s.Errorf("a replica stopped with exit code %d", code)
		}
		l.Restart()
		s.usage[i] = nil
		rig.Eventually(s, "Envoy to use the new process", func() bool { return l.Metric("ext_limiter_calls_total") > 0 })
		s.events["replica restarted"]++
	}
	s.awaitSharing()
}

func (s *soak) reload() {
	s.events["bad and good rules reloaded"]++
	for _, l := range s.replicas {
		l.SetRules("domain: [")
		l.AwaitMetric(0, "ext_limiter_last_reload_ok")
		l.SetRules(rules(s.events["bad and good rules reloaded"]))
		l.AwaitMetric(1, "ext_limiter_last_reload_ok")
	}
}

// outage comes after a calm that is longer than any window, so that there are
// whole windows in which the limits must be exact.
func (s *soak) outage(name string, cause, mend func()) {
	for range 7 {
		time.Sleep(time.Second)
		s.measureUsage()
	}
	start := time.Now()
	cause()
	time.Sleep(2 * time.Second)
	mend()
	s.awaitSharing()
	s.outages = append(s.outages, span{start, time.Now()})
	s.events[name]++
}

func (s *soak) checkNothingSticks() {
	start := time.Now()
	inARow := 0
	rig.Eventually(s, "the breaker to close", func() bool {
		if inARow++; s.envoy.Get("/flaky").Status != http.StatusOK {
			inARow = 0
		}
		return inARow == 20
	})
	rig.Eventually(s, "every slot to be free, and the limit in force", func() bool { return s.envoy.Capacity(s.upstream, 2*slots, "/slots") == slots })
	s.Logf("%v after the traffic, the breaker was closed and all %d slots were free", time.Since(start).Round(time.Millisecond), slots)
}
