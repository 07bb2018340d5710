package doors

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// fragile rules open a breaker at the first failure.
const fragile = shop + "system: {degrade: [{error_count: 1, window: 10m, open_for: 10m}]}\n"

// wantUnharmed checks that the breaker is closed, and that outcomes still arrive on Envoy's first stream.
func wantUnharmed(t *testing.T, s *stack) {
	t.Helper()
	heard := s.limiter.Metric(outcomes)
	s.want(t, http.StatusOK, "/")
	s.limiter.AwaitMetric(heard+1, outcomes, `result="ok"`)
	if streams := s.envoy.Stat(`^cluster\.limiter_outcomes\.upstream_rq_total$`); streams != 1 {
		t.Errorf("Envoy opened %d access log streams, want 1", streams)
	}
}

func TestACheckWithNoHTTPAttributes(t *testing.T) {
	t.Parallel()
	s := start(t, extAuthz, fragile, before(12, "- name: envoy.filters.network.http_connection_manager", `
- name: envoy.filters.network.ext_authz
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.network.ext_authz.v3.ExtAuthz
    stat_prefix: connections
    grpc_service: {envoy_grpc: {cluster_name: limiter}, timeout: 30s}`))
	wantUnharmed(t, s)
	s.limiter.AwaitMetric(1, badRequests, `door="ext_authz"`, `cause="no_http_attributes"`)
}

// Envoy shows ext_proc its own replies, even to a request that never reached the filter.
func TestAnEarlierFiltersReplyIsNoWiringFault(t *testing.T) {
	t.Parallel()
	s := start(t, extProc, fragile, before(18, "- name: envoy.filters.http.ext_proc", refuser))
	s.want(t, http.StatusServiceUnavailable, "/", refuseHeader, "yes")
	s.want(t, http.StatusOK, "/")
	if faults, bad := s.limiter.Metric(wiringFaults), s.limiter.Metric(badRequests); faults != 0 || bad != 0 {
		t.Errorf("%v wiring faults and %v bad requests, want none. The log:\n%s", faults, bad, s.limiter.Log())
	}
}

func TestAnUnknownDomainAdmits(t *testing.T) {
	t.Parallel()
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, shop+"system: {flow: [{limit: 0}]}", nameDomain(door, "elsewhere"))
		s.want(t, http.StatusOK, "/")
		s.limiter.AwaitMetric(1, "ext_limiter_unknown_domain_total")
		if failed := s.envoy.Stat("failure_mode_allowed"); failed != 0 {
			t.Errorf("Envoy saw %d calls fail", failed)
		}
	})
}

func TestAGarbledTicketAndInvalidUTF8(t *testing.T) {
	t.Parallel()
	s := start(t, extAuthz, fragile, laterFilter(`
- name: garble
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
    request_rules:
      - header: x-test-ticket
        on_header_present: {metadata_namespace: envoy.filters.http.ext_authz, key: limiter_ticket_0}`))
	const private = "private-to-the-client"
	s.want(t, http.StatusOK, "/"+private, "x-test-ticket", private)
	s.limiter.AwaitMetric(1, ignoredTickets, `cause="garbled"`)
	s.want(t, http.StatusOK, "/", "user-agent", private+"\xff", "referer", "\xc3\x28", "x-test-ticket", "\xff")
	s.limiter.AwaitMetric(2, ignoredTickets, `cause="garbled"`)
	s.limiter.AwaitMetric(2, outcomes)
	wantUnharmed(t, s)
	if log := s.limiter.Log(); strings.Contains(log, private) {
		t.Errorf("the log repeats an entry:\n%s", log)
	}
}

func TestAnOversizedBatch(t *testing.T) {
	t.Parallel()
	s := start(t, extAuthz, fragile, before(24, "buffer_flush_interval: 0.01s", "buffer_size_bytes: 5000000"),
		rig.Edit{Old: "buffer_flush_interval: 0.01s", New: "buffer_flush_interval: 600s"})
	// Two batches of 100 entries, so that the second shows that the stream outlived the first.
	for range 200 {
		s.want(t, http.StatusOK, "/", "user-agent", strings.Repeat("x", 49_800))
	}
	s.limiter.AwaitMetric(2, badRequests, `door="access_log"`, `cause="oversized_batch"`)
	rig.Eventually(t, "their outcomes", func() bool { return s.limiter.Metric(outcomes, `result="ok"`) >= 190 })
	if streams := s.envoy.Stat(`^cluster\.limiter_outcomes\.upstream_rq_total$`); streams != 1 {
		t.Errorf("Envoy opened %d access log streams, want 1", streams)
	}
}
