package decision

import (
	"slices"
	"strconv"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// This file writes the fields of draft-ietf-httpapi-ratelimit-headers-10, which
// calls a rate a policy:
//
//	RateLimit-Policy: "burst";q=50;w=1, "daily";q=1000;w=86400
//	RateLimit: "burst";r=49;t=1, "daily";r=312;t=7200

// maxFieldInteger is the largest integer that a structured field can hold.
const maxFieldInteger = 999_999_999_999_999

func (r *Result) addIETFHeaders() {
	r.findPolicies()
	if len(r.policies) > 0 {
		r.addPolicyList("ratelimit-policy", appendQuota)
		r.addPolicyList("ratelimit", appendRemaining)
	}
}

// findPolicies fills r.policies with the enforced rates of the call's
// descriptors, and with a system rule only if it refused the call. Of rates that
// have one name, it keeps the one that matters most. A blocked caller has no
// policy, since no rate says when it may come back.
func (r *Result) findPolicies() {
	r.policies = r.policies[:0]
	if r.shadow {
		return
	}
	for i := range r.Decision.Checks {
		check := &r.Decision.Checks[i]
		if isBlock(check) {
			r.policies = r.policies[:0]
			return
		}
		_, isRate := check.Rule.Period()
		concernsClient := check.Refuses() || !r.Match.IsSystem(check.Entry)
		if !isRate || check.Rule.Shadow || !concernsClient {
			continue
		}
		twin := slices.IndexFunc(r.policies, func(other *engine.Check) bool { return samePolicyName(check, other) })
		switch {
		case twin < 0:
			r.policies = append(r.policies, check)
		case mattersMore(check, r.policies[twin]):
			r.policies[twin] = check
		}
	}
}

func (r *Result) addPolicyList(name string, appendParameters func([]byte, Rate) []byte) {
	start := len(r.headerText)
	for i, check := range r.policies {
		if i > 0 {
			r.headerText = append(r.headerText, ", "...)
		}
		rate, _ := rateOf(check)
		r.headerText = appendPolicyName(r.headerText, check)
		r.headerText = appendParameters(r.headerText, rate)
	}
	r.addHeader(name, start)
}

func appendQuota(b []byte, rate Rate) []byte {
	b = appendParameter(b, ";q=", uint64(rate.Limit))
	if window := lengthOf(rate.Period); window%time.Second == 0 { // the draft has no fractions
		b = appendParameter(b, ";w=", wholeSeconds(window))
	}
	return b
}

func appendRemaining(b []byte, rate Rate) []byte {
	b = appendParameter(b, ";r=", uint64(rate.Remaining))
	return appendParameter(b, ";t=", rate.ResetSeconds)
}

func appendParameter(b []byte, prefix string, value uint64) []byte {
	b = append(b, prefix...)
	return strconv.AppendUint(b, min(value, maxFieldInteger), 10)
}

// lengthOf takes a month as 30 days and a year as 365, as Envoy's headers do.
func lengthOf(period engine.Period) time.Duration {
	days := 7*period.Weeks + 365*(period.Months/12) + 30*(period.Months%12)
	return period.Duration + time.Duration(days)*24*time.Hour
}

// appendPolicyName appends what clients know a rule by, in quotes that suit both
// a structured field and JSON. The label of a rule with no name would show them
// the rule file's keys and patterns, so such a rate goes by its numbers: "100-per-60s".
func appendPolicyName(b []byte, check *engine.Check) []byte {
	b = append(b, '"')
	if check.Rule.Name != "" {
		b = appendEscaped(b, check.Rule.Label)
	} else {
		period, _ := check.Rule.Period()
		b = strconv.AppendInt(b, check.Limit, 10)
		b = append(b, "-per-"...)
		b = strconv.AppendFloat(b, lengthOf(period).Seconds(), 'f', -1, 64)
		b = append(b, 's')
	}
	return append(b, '"')
}

func samePolicyName(a, b *engine.Check) bool {
	if a.Rule.Name != "" || b.Rule.Name != "" {
		return a.Rule.Label == b.Rule.Label
	}
	periodA, _ := a.Rule.Period()
	periodB, _ := b.Rule.Period()
	return a.Limit == b.Limit && lengthOf(periodA) == lengthOf(periodB)
}

// appendEscaped appends the inside of a structured-field string. That can hold
// only printable ASCII, so other bytes are percent-encoded.
func appendEscaped(b []byte, text string) []byte {
	const hex = "0123456789ABCDEF"
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c < ' ' || c > '~':
			b = append(b, '%', hex[c>>4], hex[c&15])
		default:
			b = append(b, c)
		}
	}
	return b
}
