//go:build soak

package soak

import (
	"net/http"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// This file has a second Envoy enforce limits with its quota filter, through the same faults.

const (
	teamRate  = 20 // a second
	teamQuota = 1500

	quotaReport = 5 * time.Second // how often Envoy reports
)

// quotaTraffic is one team that is over its rate, one that is under it, and one that spends a long quota.
type quotaTraffic struct{ busy, calm, saver *stream }

func (q quotaTraffic) streams() []*stream { return []*stream{q.busy, q.calm, q.saver} }

func (s *soak) startQuotaProxy() quotaTraffic {
	proxy := rig.StartEnvoy(s, rig.EnvoyConfig{
		File: "envoy/quota.yaml", Limiters: s.replicas, Upstream: s.upstream.Addr,
		Edits: []rig.Edit{{Old: "{tenant: {", New: "{team: {"}, {Old: "x-tenant", New: "x-team"}},
	})
	team := func(name string, perSecond int, want ...int) *stream {
		headers := func() []string { return []string{"x-team", name} }
		return &stream{proxy: proxy, path: "/" + name, perSecond: perSecond, headers: headers, want: want}
	}
	q := quotaTraffic{
		busy:  team("busy", 2*teamRate, http.StatusOK, http.StatusTooManyRequests),
		calm:  team("calm", teamRate/2, http.StatusOK),
		saver: team("saver", 20, http.StatusOK, http.StatusTooManyRequests),
	}
	q.busy.within = 10 * time.Second
	q.busy.ceiling = 10 * teamRate * 112 / 100
	return q
}

// checkLongQuota allows an error of 1%, and what the faults may have done before the quota was spent.
func (s *soak) checkLongQuota(saver *stream) {
	admitted := len(saver.admitted)
	if admitted == 0 {
		s.Fatalf("%s: nothing was admitted", saver.path)
	}
	slices.SortFunc(saver.admitted, byStart)
	spentAt := saver.admitted[min(admitted, teamQuota)-1].to
	lost, wasted := s.promisedErrors(spentAt)
	perSecond := float64(saver.perSecond)
	least := teamQuota*0.99 - (lost+wasted).Seconds()*perSecond
	most := teamQuota*1.01 + lost.Seconds()*perSecond
	s.Logf("%s: %d of a quota of %d were admitted; the promises allow %.0f to %.0f", saver.path, admitted, teamQuota, least, most)
	if float64(admitted) < least || float64(admitted) > most {
		s.Errorf("%s: the quota is off by more than is promised", saver.path)
	}
}
