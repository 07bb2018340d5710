package envoyapi

import (
	"errors"
	"fmt"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/quota"
)

// The misconfigs of the quota filter, as the label "fault" names them.
const (
	quotaRuleUnsupported = "quota_rule_unsupported"
	quotaLimitTooSmall   = "quota_limit_too_small"
	quotaTooManyBuckets  = "quota_too_many_buckets"
	quotaBadBucketID     = "quota_bad_bucket_id"
)

const (
	useRateLimitFilter = "put this traffic behind the rate limit filter; see docs/quotas.md"
	guardBucketIDs     = "guard the id's values with a regex in bucket_matchers, as envoy/quota.yaml does"
)

// countTraffic adds a bucket's reported requests to the metrics and the status page.
func (s *Server) countTraffic(now time.Time, traffic *quota.Traffic) {
	s.protocols.quota.calls.Reported(engine.Pass, traffic.Allowed)
	s.protocols.quota.calls.Reported(engine.Flow, traffic.Denied)
	s.config.Activity.RecordTraffic(now, traffic)
}

func (s *Server) reportQuotaFault(fault quota.Fault) {
	m := misconfig{protocol: &s.protocols.quota, setting: fault.Gap.Setting}
	if s.config.Rules().Domain(fault.Domain) != nil { // or else it is a caller's text, of which there is no end
		m.domain = fault.Domain
	}
	if fault.Gap.Rule != nil {
		m.rule = fault.Gap.Rule.Label
	}

	var cause string
	remedy := useRateLimitFilter
	switch fault.Kind {
	case quota.RuleNotEnforced:
		m.fault = quotaRuleUnsupported
		cause = "the quota filter cannot enforce a rule with " + fault.Gap.Setting + ", so its requests skip that rule"
		if fault.Gap.Partial {
			cause = "the quota filter cannot apply " + fault.Gap.Setting + ", so it enforces only the rule's limit"
		}
	case quota.LimitTooSmall:
		m.fault = quotaLimitTooSmall
		cause = "a limit has fewer requests than there are buckets to divide it among, so it holds only roughly"
	case quota.TooManyBuckets:
		m.fault = quotaTooManyBuckets
		cause = fmt.Sprintf("a proxy has over %d buckets, so the requests of further ones are refused if they meet a limit", quota.MaxBuckets)
	case quota.IDTooLong:
		m.fault = quotaBadBucketID
		cause = fmt.Sprintf("a bucket id has over %d bytes, so its requests are refused if they meet a limit", quota.MaxIDBytes)
		remedy = guardBucketIDs
	}
	s.reportMisconfig(m, cause+"; "+remedy)
}

// reportBadBucket tells of a bucket that can be given no assignment.
func (s *Server) reportBadBucket(err error) {
	p := &s.protocols.quota
	s.countBadRequest(p, causeOf(err))
	if !errors.Is(err, wire.ErrGarbled) {
		s.reportMisconfig(misconfig{fault: quotaBadBucketID, protocol: p, setting: "bucket_id_builder"},
			"a bucket id is empty or not valid UTF-8, so Envoy takes no limit for it; "+guardBucketIDs)
	}
}

func (s *Server) reportSkippedReport(why *exceededLimit) {
	p := &s.protocols.quota
	s.countBadRequest(p, why.reason)
	s.reportMisconfig(misconfig{fault: quotaTooManyBuckets, protocol: p, setting: "bucket_matchers"},
		"there was no memory for a quota report, so its requests are not counted and the proxy keeps its old shares; "+
			"make fewer or shorter bucket ids, or raise the memory limit")
}
