//go:build soak

package soak

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// storage is where an installation keeps its counts, and what can go wrong there.
type storage struct {
	replicas int
	flags    []string
	faults   []fault
}

type fault struct {
	name     string
	happen   func(*soak) // returns once the cause is over
	restarts bool
	mayLose  time.Duration // the hits of so long may be missing from a count afterwards, or be in it twice
	mayWaste time.Duration // the demand of so long may be charged to a quota's lease, and never be admitted
}

// trouble is a fault that has happened.
type trouble struct {
	span
	fault
}

// promisedErrors adds up what the faults until a moment may have lost and wasted.
func (s *soak) promisedErrors(until time.Time) (lost, wasted time.Duration) {
	for _, trouble := range s.troubles {
		if trouble.from.Before(until) {
			lost += trouble.mayLose
			wasted += trouble.mayWaste
		}
	}
	return lost, wasted
}

func onRedis(t *testing.T) storage {
	redis := redistest.Start(t)
	return storage{replicas: 2, flags: []string{"--redis", redis.URL()}, faults: redisFaults(redis)}
}

func behindProxy(t *testing.T) storage {
	proxy := redistest.StartTwemproxy(t, true)
	return storage{replicas: 2, flags: []string{"--redis", proxy.URL()}, faults: redisFaults(proxy.Shards...)}
}

func inStateFile(t *testing.T) storage {
	return storage{replicas: 1, flags: []string{"--state", filepath.Join(t.TempDir(), "state")}, faults: []fault{
		{name: "a restart", restarts: true, mayWaste: quotaReport, happen: func(s *soak) { s.restartUnasked(s.stop) }},
		{name: "a kill", restarts: true, mayLose: 10 * time.Second, mayWaste: 3 * quotaReport, happen: func(s *soak) { s.restartUnasked((*rig.Limiter).Kill) }},
	}}
}

// redisFaults strike another of the servers in each cycle.
func redisFaults(servers ...*redistest.Server) []fault {
	// A loss is noticed within 250 ms, and a lease lasts as long.
	const unnoticed = 500 * time.Millisecond
	victim := func(s *soak) *redistest.Server { return servers[s.cycle%len(servers)] }
	return []fault{
		{name: "a rolling restart", restarts: true, mayWaste: 2 * quotaReport, happen: (*soak).restartInTurn},
		{name: "a frozen Redis", mayLose: unnoticed, happen: func(s *soak) {
			victim(s).Freeze()
			s.sitOutOutage()
			victim(s).Thaw()
			victim(s).Do("SCRIPT", "FLUSH")
		}},
		{name: "a Redis that came back empty", mayLose: unnoticed, happen: func(s *soak) {
			victim(s).Kill()
			s.sitOutOutage()
			victim(s).Restart()
		}},
		{name: "a flushed Redis", mayLose: unnoticed, happen: func(s *soak) {
			victim(s).Do("FLUSHALL")
			s.sitOutOutage()
		}},
	}
}

func (s *soak) sitOutOutage() {
	s.checkSpent("as a fault began")
	time.Sleep(2 * time.Second)
	s.checkSpent("during a fault")
}

func (s *soak) stop(l *rig.Limiter) {
	code := l.Stop()
	if code != 0 {
		s.Errorf("a replica stopped with exit code %d", code)
	}
}

func (s *soak) restartInTurn() {
	for i, l := range s.replicas {
		s.stop(l)
		s.restart(i)
		rig.Eventually(s, "Envoy to use the new process", func() bool { return l.Metric("ext_limiter_calls_total", `door="ratelimit"`) > 0 })
	}
}

// restartUnasked restarts a lone replica while the traffic waits, since Envoy would admit it all.
func (s *soak) restartUnasked(end func(*rig.Limiter)) {
	const healthChecks = `^cluster\.limiter(_outcomes)?\.health_check\.healthy$`
	s.traffic.Lock()
	defer s.traffic.Unlock()
	end(s.replicas[0])
	s.envoy.Await("Envoy to miss the replica", func() bool { return s.envoy.Stat(healthChecks) == 0 })
	s.restart(0)
	s.envoy.Await("Envoy to find the replica", func() bool { return s.envoy.Stat(healthChecks) == 2 })
}

func (s *soak) restart(i int) {
	s.replicas[i].Restart()
	s.callers[i] = rig.Dial(s, s.replicas[i])
	s.usage[i] = nil
}
