//go:build soak

package soak

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/xdstest"
	"github.com/ext-limiter/ext-limiter/tests/load"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// This file changes the rules and spends long quotas, and holds the counts to what was admitted.

func (s *soak) reload() {
	for _, l := range s.replicas {
		l.SetRules("domain: [")
		l.AwaitMetric(0, "ext_limiter_last_reload_ok")
		l.SetRules(rules(s.cycle))
		l.AwaitMetric(1, "ext_limiter_last_reload_ok")
	}
	s.events["bad and good rules reloaded"]++
}

// sendGatewayLimit allows one call for each cycle so far.
func (s *soak) sendGatewayLimit() {
	const set = `{"type_url": %q, "resources": [{"@type": %[1]q, "name": "shop", "domain": "shop",
		"descriptors": [{"key": "gateway", "rate_limit": {"unit": "YEAR", "requests_per_unit": %d}}]}]}`
	s.xds.Send(xdstest.Parse(s, fmt.Sprintf(set, "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig", s.cycle)))
}

// updateOverXDS restarts the server and raises its limit by one, which must keep the count.
func (s *soak) updateOverXDS() {
	const descriptor = "gateway=all"
	s.xds.Stop()
	s.checkSpent("without the xDS server")
	s.xds.Restart()
	s.sendGatewayLimit()
	for _, caller := range s.callers {
		rig.Eventually(s, "the new limit", func() bool {
			return int(caller.Spend(0, descriptor).GetStatuses()[0].GetCurrentLimit().GetRequestsPerUnit()) == s.cycle
		})
	}
	s.exhaust(descriptor, 1)
	s.events["xDS server restarted with a new limit"]++
}

func (s *soak) blockCustomer() {
	s.override("customer=blocked", "--block")
	s.exhaust("customer=blocked", 0)
}

func (s *soak) spendAndRaiseAllowance() {
	const raise = 5
	customer := fmt.Sprint("customer=", s.cycle)
	s.exhaust(customer, customerLimit)
	s.override(customer, "--rule", "allowance", "--limit", fmt.Sprint(customerLimit+raise))
	s.exhaust(customer, raise)
	s.events["allowance spent, raised by an override and spent again"]++
}

// override returns once the change is promised to hold on every replica.
func (s *soak) override(match string, flags ...string) {
	output, code := rig.Run(s, append([]string{"override", "set", "shop", match, "--for", "24h", "--admin", s.replicas[0].Admin}, flags...)...)
	if code != 0 {
		s.Fatal(output)
	}
	time.Sleep(time.Second)
}

// exhaust asks the replicas in turn for more than is left of a quota.
func (s *soak) exhaust(descriptor string, left int) {
	admitted := 0
	for i := range left + 2*len(s.callers) {
		if s.callers[i%len(s.callers)].Admits(descriptor) {
			admitted++
		}
	}
	if admitted != left {
		s.Errorf("cycle %d: %s got %d calls, want %d", s.cycle, descriptor, admitted, left)
	}
	if !slices.Contains(s.spent, descriptor) {
		s.spent = append(s.spent, descriptor)
	}
}

func (s *soak) checkSpent(when string) {
	for i, caller := range s.callers {
		for _, descriptor := range s.spent {
			if caller.Admits(descriptor) {
				s.Errorf("cycle %d, %s: replica %d admitted %s, which is spent", s.cycle, when, i+1, descriptor)
			}
			s.events["a spent quota asked again"]++
		}
	}
}

// flood brings more new keys than the table holds. Each comes twice, and has room for one call.
func (s *soak) flood() {
	const keys = maxKeys * 6 / 5
	result := load.Run(load.Options{
		Addr: s.replicas[s.cycle%len(s.replicas)].GRPC, Method: load.RLSMethod,
		Streams: 64, Rate: 5000, Requests: 2 * keys, Duration: time.Minute, Timeout: rig.LongDeadline,
		Body: func(n int64, buf []byte) []byte {
			return append(buf, load.RLSRequest("shop", load.Descriptor{{"flood", fmt.Sprint(s.cycle, "-", n/2)}})...)
		},
	})
	if result.OK != keys || result.OverLimit != keys {
		s.Errorf("cycle %d: of %d new keys, want one call admitted and one refused each: %+v", s.cycle, keys, result)
	}
	s.checkSpent("after a flood")
	s.events["key table flooded"]++
}

// checkMeter compares the count of a quota that was in use all along with the requests that got through.
func (s *soak) checkMeter(streams []*stream) {
	time.Sleep(time.Second) // for leases to go back
	metered := streams[slices.IndexFunc(streams, func(st *stream) bool { return st.path == "/metered" })]
	admitted := metered.statuses[http.StatusOK]
	counted := meterLimit - s.callers[0].Remaining("path=/metered")
	lost, _ := s.promisedErrors(time.Now())
	tolerance := lost.Seconds() * float64(metered.perSecond)
	s.Logf("/metered: %d requests were admitted and %d counted; the faults allow a difference of %.0f", admitted, counted, tolerance)
	if math.Abs(float64(admitted-counted)) > tolerance {
		s.Error("/metered: the count is off by more than is promised")
	}
}
