//go:build soak

package soak

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

type span struct{ from, to time.Time }

func (s span) overlaps(o span) bool { return s.from.Before(o.to) && o.from.Before(s.to) }

func byStart(a, b span) int { return a.from.Compare(b.from) }

// stream is requests to one path at a fixed rate, each from a new tenant.
type stream struct {
	proxy     *rig.Envoy
	path      string
	perSecond int
	headers   func() []string // may be nil
	want      []int           // each of these statuses must occur, and no other

	// The rule on the path admits at most ceiling requests in any span of this length.
	within  time.Duration
	ceiling int

	mu       sync.Mutex
	statuses map[int]int
	admitted []span // from request to response
}

// callStreams is the traffic for the rate limit filter.
func (s *soak) callStreams() []*stream {
	slow := func() []string { return []string{rig.DelayHeader, "100ms"} }
	failsAtTimes := func() []string {
		if time.Now().Second()%10 < 4 {
			return []string{rig.StatusHeader, "500"}
		}
		return nil
	}
	streams := []*stream{
		{path: "/free", perSecond: 20, want: []int{200}},
		// Any span of nine buckets' length lies within ten buckets.
		{path: "/window", perSecond: 50, want: []int{200, 429}, within: 4500 * time.Millisecond, ceiling: windowLimit},
		{path: "/paced", perSecond: 50, want: []int{200, 429}, within: 4 * time.Second, ceiling: 4*pace + 1},
		{path: "/slots", perSecond: 60, want: []int{200, 429}, headers: slow},
		{path: "/flaky", perSecond: 40, want: []int{200, 500, 503}, headers: failsAtTimes},
		{path: "/healthy", perSecond: 10, want: []int{200}},
		{path: "/metered", perSecond: 20, want: []int{200}},
	}
	for _, st := range streams {
		st.proxy = s.envoy
	}
	return streams
}

func (s *soak) startTraffic(streams []*stream) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var wg sync.WaitGroup
	repeat := func(perSecond int, request func(n int)) {
		wg.Go(func() {
			tick := time.Tick(time.Second / time.Duration(perSecond))
			for n := 0; ctx.Err() == nil; n++ {
				s.traffic.RLock() // so that requests do not pile up during a pause
				wg.Go(func() {
					defer s.traffic.RUnlock()
					request(n)
				})
				<-tick
			}
		})
	}
	for _, st := range streams {
		st.statuses = map[int]int{}
		repeat(st.perSecond, st.send)
	}
	repeat(12, s.misbehave)
	stop = func() {
		cancel()
		wg.Wait()
	}
	s.Cleanup(stop)
	return stop
}

func (st *stream) send(n int) {
	headers := []string{"x-tenant", fmt.Sprint(st.path, n)}
	if st.headers != nil {
		headers = append(headers, st.headers()...)
	}
	start := time.Now()
	status := st.proxy.Get(st.path, headers...).Status
	took := span{start, time.Now()}

	st.mu.Lock()
	defer st.mu.Unlock()
	st.statuses[status]++
	if status == 200 {
		st.admitted = append(st.admitted, took)
	}
}

func (s *soak) checkStatuses(streams []*stream) {
	for _, st := range streams {
		s.Logf("%s: requests by status %v", st.path, st.statuses)
		if !slices.Equal(slices.Sorted(maps.Keys(st.statuses)), st.want) {
			s.Errorf("%s: want the statuses %v", st.path, st.want)
		}
	}
}

func (s *soak) checkCalls(streams []*stream) {
	requests := 0
	for _, st := range streams {
		for _, n := range st.statuses {
			requests += n
		}
	}
	answered := s.envoy.Stat(`\.ratelimit\.(ok|over_limit)$`)
	failed := s.envoy.Stat(`\.ratelimit\.error$`)
	s.Logf("%d requests, each from a new tenant; %d rate limit calls failed", requests, failed)
	if failed > 0 || answered < requests {
		s.Error("every call must be answered")
	}
}

// checkCeilings holds each rule to its limit while Redis answers and keeps its
// data. Around an outage, Redis may forget one limit's worth.
func (s *soak) checkCeilings(streams []*stream) {
	for _, st := range streams {
		if st.ceiling == 0 {
			continue
		}
		slices.SortFunc(st.admitted, byStart)
		var calm, troubled int
		for i, first := range st.admitted {
			window := span{first.from, first.from.Add(st.within)}
			n := countInside(st.admitted[i:], window)
			if slices.ContainsFunc(s.troubles, func(t trouble) bool { return t.overlaps(window) }) {
				troubled = max(troubled, n)
			} else {
				calm = max(calm, n)
			}
		}
		s.Logf("%s: ceiling %d in %v; at most %d with Redis up, %d around an outage", st.path, st.ceiling, st.within, calm, troubled)
		if calm > st.ceiling || troubled > 2*st.ceiling {
			s.Errorf("%s: admitted more than is promised", st.path)
		}
		if calm < st.ceiling*8/10 {
			s.Errorf("%s: never came near its limit", st.path)
		}
	}
}

// countInside counts the requests that were surely let through in the window.
// They are in order of their start, and none starts before the window does.
func countInside(requests []span, window span) (n int) {
	for _, r := range requests {
		if r.from.After(window.to) {
			break
		}
		if r.to.Before(window.to) {
			n++
		}
	}
	return n
}
