package doors

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// A busy machine can make a request late, but never early.
func wantNotBefore(t *testing.T, arrivals []time.Time, began time.Time, gap time.Duration) {
	t.Helper()
	for i, at := range arrivals {
		if earliest := time.Duration(i) * gap; at.Sub(began) < earliest {
			t.Errorf("request %d arrived after %v, want at least %v", i, at.Sub(began), earliest)
		}
	}
}

func TestPacingSpacesArrivals(t *testing.T) {
	t.Parallel()
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, shop+"system: {flow: [{limit: 10, queue: 700ms}]}")
		began := time.Now()
		atOnce(7, func() { s.want(t, http.StatusOK, "/") })
		wantNotBefore(t, s.upstream.Arrivals(), began, 100*time.Millisecond)
	})
}

func TestWarmUpShortensTheGaps(t *testing.T) {
	t.Parallel()
	each(t, allDoors(), func(t *testing.T, door string) {
		// From a request every 250 ms to one every 50 ms.
		s := start(t, door, shop+"system: {flow: [{limit: 20, warm_up: 2s, cold_factor: 5, queue: 900ms}]}")
		began := time.Now()
		atOnce(3, func() {
			for range 15 {
				s.want(t, http.StatusOK, "/")
			}
		})
		arrivals := s.upstream.Arrivals()
		wantNotBefore(t, arrivals[:3], began, 160*time.Millisecond)
		wantNotBefore(t, arrivals, began, 50*time.Millisecond)

		var gaps []time.Duration
		for i := len(arrivals) - 9; i < len(arrivals); i++ {
			gaps = append(gaps, arrivals[i].Sub(arrivals[i-1]))
		}
		if slices.Sort(gaps); gaps[4] > 125*time.Millisecond {
			t.Errorf("the last gaps are %v, want about 50ms", gaps)
		}
	})
}

func TestPriority(t *testing.T) {
	t.Parallel()
	const rules = shop + `
descriptors:
  - {key: tenant, value: borrow*, flow: [{limit: 1, per: 1s, borrow: 900ms}]}
  - {key: tenant, value: reserve, flow: [{limit: 2, per: 1h, reserve: 0.5}]}
`
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, rules)
		s.want(t, http.StatusOK, "/", "x-tenant", "reserve")
		s.want(t, http.StatusTooManyRequests, "/", "x-tenant", "reserve")
		s.want(t, http.StatusOK, "/", "x-tenant", "reserve", "x-priority", "true")

		// With the window full, an ordinary request is refused and a priority
		// one is held until there is room. A stall can empty the window, so try again.
		var began time.Time
		attempt := 0
		rig.Eventually(t, "a priority request to borrow", func() bool {
			attempt++
			tenant := "borrow" + strconv.Itoa(attempt)
			began = time.Now()
			s.want(t, http.StatusOK, "/", "x-tenant", tenant)
			s.get("/", rig.DelayHeader, "200ms") // brings the room within reach of borrow
			return s.get("/", "x-tenant", tenant).Status == http.StatusTooManyRequests &&
				s.get("/", "x-tenant", tenant, "x-priority", "true").Status == http.StatusOK
		})
		arrivals := s.upstream.Arrivals()
		if after := arrivals[len(arrivals)-1].Sub(began); after < 900*time.Millisecond {
			t.Errorf("the priority request arrived after %v, inside the full window", after)
		}
	})
}

// abortInQueue sends requests, and gives them all up once the limiter holds enough of them.
func abortInQueue(s *stack, path string, requests int, enough float64) {
	s.t.Helper()
	const held = "ext_limiter_held_calls"
	ctx, abort := context.WithCancel(s.t.Context())
	defer abort()
	for range requests {
		go s.do(ctx, path)
	}
	rig.Eventually(s.t, "the limiter to hold the requests", func() bool { return s.limiter.Metric(held) >= enough })
	abort()
	s.limiter.AwaitMetric(0, held)
}

func TestEnvoyHoldsMoreChecksThanItsDefaultLimit(t *testing.T) {
	t.Parallel()
	for _, door := range allDoors() {
		t.Run(door, func(t *testing.T) {
			s := start(t, door, shop+"system: {flow: [{limit: 1, per: 3s, queue: 59m}]}", checkTimeout(door, "3600s")...)
			abortInQueue(s, "/", 1100, 1050)
			if unchecked := s.envoy.Stat("failure_mode_allowed|outbound_control_flood"); unchecked != 0 {
				t.Errorf("%d requests passed unchecked, or connections were dropped", unchecked)
			}
		})
	}
}
