//go:build slow

package quota

import (
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const (
	limit      = 200 // a second
	rateRules  = "domain: shop\ndescriptors: [{key: tenant, flow: [{limit: 200}]}]\n"
	dailyRules = "domain: shop\ndescriptors: [{key: tenant, flow: [{limit: 10000, per: day}]}]\n"

	settling = 10 * time.Second
	steady   = 20 * time.Second
)

// A trial is two replicas on a Redis, and proxies in front of them.
type trial struct {
	t        *testing.T
	redis    *redistest.Server
	replicas []*rig.Limiter
	upstream *rig.Upstream
	proxies  []*rig.Envoy
	client   *http.Client
}

func startTrial(t *testing.T, rules string) *trial {
	t.Parallel()
	tr := &trial{t: t, redis: redistest.Start(t), upstream: rig.StartUpstream(t)}
	tr.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	for range 2 {
		tr.replicas = append(tr.replicas, rig.StartLimiter(t, rules, "--redis", tr.redis.URL()))
	}
	return tr
}

// addPinnedProxies starts three proxies, of which the first has a replica to itself.
func (tr *trial) addPinnedProxies() {
	for _, replica := range []int{0, 1, 1} {
		tr.proxies = append(tr.proxies, startProxy(tr.t, tr.upstream, tr.replicas[replica]))
	}
}

type result struct {
	offered, admitted float64
	took              time.Duration
}

// offer sends requests at random times, at a rate for each proxy. After a stall it does not catch up.
func (tr *trial) offer(what string, d time.Duration, rates ...float64) result {
	var offered, admitted atomic.Int64
	var senders, requests sync.WaitGroup
	began := time.Now()
	for i, rate := range rates {
		if rate == 0 {
			continue
		}
		senders.Go(func() {
			for next := began; time.Since(began) < d; {
				offered.Add(1)
				requests.Go(func() { admitted.Add(tr.send(tr.proxies[i])) })
				if time.Since(next) > 100*time.Millisecond {
					next = time.Now()
				}
				next = next.Add(time.Duration(rand.ExpFloat64() / rate * float64(time.Second)))
				time.Sleep(min(time.Until(next), d-time.Since(began)))
			}
		})
	}
	senders.Wait()
	requests.Wait()
	took := time.Since(began)
	r := result{offered: float64(offered.Load()), admitted: float64(admitted.Load()), took: took}
	tr.t.Logf("%-34s offered %5.1f a second, admitted %5.1f, refused %4.1f%%",
		what, r.offered/took.Seconds(), r.admitted/took.Seconds(), 100*(r.offered-r.admitted)/r.offered)
	return r
}

// offerDuring is offer with an event at its start. A pause in the load would let the proxies save up tokens.
func (tr *trial) offerDuring(event func(), what string, d time.Duration, rates ...float64) result {
	done := make(chan result, 1)
	go func() { done <- tr.offer(what, d, rates...) }()
	event()
	return <-done
}

// send returns 1 if the request was admitted.
func (tr *trial) send(proxy *rig.Envoy) int64 {
	req, _ := http.NewRequest(http.MethodGet, "http://"+proxy.Addr+"/", nil) // the URL is valid
	req.Header.Set("x-tenant", "ann")
	res, err := tr.client.Do(req)
	if err != nil {
		tr.t.Error(err)
		return 0
	}
	defer res.Body.Close()
	_, _ = io.Copy(io.Discard, res.Body) // only so that the connection is used again
	if res.StatusCode == http.StatusTooManyRequests {
		return 0
	}
	return 1
}

func (tr *trial) expectNoRefusal(r result) {
	tr.t.Helper()
	tr.expectOffered(r, 60, 80)
	if r.admitted != r.offered {
		tr.t.Errorf("%v requests were refused under the limit", r.offered-r.admitted)
	}
}

// expectAdmitted checks an overload, in percent of the limit.
func (tr *trial) expectAdmitted(r result, least, most float64) {
	tr.t.Helper()
	tr.expectOffered(r, 130, 250)
	got := 100 * r.admitted / r.took.Seconds() / limit
	if got < least || got > most {
		tr.t.Errorf("admitted %.1f%% of the limit, want %v to %v", got, least, most)
	}
}

func (tr *trial) expectOffered(r result, least, most float64) {
	tr.t.Helper()
	got := 100 * r.offered / r.took.Seconds() / limit
	if got < least || got > most {
		tr.t.Errorf("offered %.0f%% of the limit, so the machine is too busy to judge", got)
	}
}

func TestSlowRateFollowsDemand(t *testing.T) {
	tr := startTrial(t, rateRules)
	tr.addPinnedProxies()

	tr.offer("70%, cold start", settling, 112, 21, 7)
	tr.expectNoRefusal(tr.offer("70%, steady", steady+rand.N(5*time.Second), 112, 21, 7))
	tr.offer("70%, shift", settling, 7, 21, 112)
	tr.expectNoRefusal(tr.offer("70%, settled", settling, 7, 21, 112))

	tr.expectAdmitted(tr.offer("200%, begins", settling, 20, 60, 320), 90, 112)
	tr.expectAdmitted(tr.offer("200%, steady", steady, 20, 60, 320), 98, 102)
	tr.offer("200%, shift", settling, 320, 60, 20)
	tr.expectAdmitted(tr.offer("200%, settled", steady, 320, 60, 20), 98, 102)
}

func TestSlowRateHoldsThroughLosses(t *testing.T) {
	tr := startTrial(t, rateRules)
	for range 3 {
		tr.proxies = append(tr.proxies, startProxy(t, tr.upstream, tr.replicas...))
	}
	tr.offer("200%, cold start", settling+5*time.Second, 320, 60, 20)

	tr.expectAdmitted(tr.offerDuring(tr.redis.Kill, "Redis is killed", steady, 320, 60, 20), 95, 105)
	tr.expectAdmitted(tr.offerDuring(tr.redis.Restart, "Redis returns empty", settling, 320, 60, 20), 95, 105)

	killBusier := func() {
		traffic := func(l *rig.Limiter) int { return int(l.Metric("ext_limiter_calls_total", `door="quota"`)) }
		slices.MaxFunc(tr.replicas, func(a, b *rig.Limiter) int { return traffic(a) - traffic(b) }).Kill()
	}
	tr.expectAdmitted(tr.offerDuring(killBusier, "the busier replica is killed", settling, 320, 60, 20), 90, 110)
	tr.expectAdmitted(tr.offer("settled", steady, 320, 60, 20), 98, 102)
	tr.expectAdmitted(tr.offerDuring(tr.proxies[1].Kill, "a proxy is killed", settling, 320, 0, 20), 95, 105)

	killAll := func() {
		for _, replica := range tr.replicas {
			replica.Kill()
		}
	}
	tr.expectAdmitted(tr.offerDuring(killAll, "every replica is killed", settling, 320, 0, 20), 95, 105)
}

func TestSlowDailyQuotaIsSharedWithAnOrdinaryProxy(t *testing.T) {
	tr := startTrial(t, dailyRules)
	const day = 24 * time.Hour
	untilMidnight := time.Until(time.Now().Truncate(day).Add(day))
	if untilMidnight < 3*time.Minute {
		time.Sleep(untilMidnight)
	}
	tr.addPinnedProxies()
	ordinary, _ := rig.BehindEnvoy(t, tr.replicas...)
	tr.proxies = append(tr.proxies, ordinary)

	admitted := tr.offer("cold start", steady, 160, 30, 10, 50).admitted
	admitted += tr.offer("shift", 15*time.Second, 10, 30, 160, 50).admitted
	admitted += tr.offer("the quota runs out", 2*steady, 10, 30, 160, 50).admitted
	t.Logf("admitted %v of a daily 10,000", admitted)
	if admitted < 9900 || admitted >= 10_100 {
		t.Errorf("admitted %v, want within 1%% of 10,000", admitted)
	}
}
