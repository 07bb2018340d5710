package decision

import (
	"strconv"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// A Header is a response header for the end client.
type Header struct {
	Name  string // in lower case
	Value []byte
}

// Headers returns all the headers of the response: those that describe the
// client's rates, in the domain's style, and those of a refusal.
func (r *Result) Headers() []Header {
	r.HeadersBesideStatuses()
	if r.WantsXRateLimit() {
		r.addXRateLimitHeaders()
	}
	return r.headers
}

// HeadersBesideStatuses is [Result.Headers] without X-RateLimit. It is for a
// proxy that makes those itself, from [Result.Statuses].
func (r *Result) HeadersBesideStatuses() []Header {
	r.headers = r.headers[:0]
	r.headerText = r.headerText[:0]
	if r.RetryAfter > 0 {
		r.addNumberHeader("retry-after", wholeSeconds(r.RetryAfter))
	}
	if r.hasBody() {
		start := len(r.headerText)
		r.headerText = append(r.headerText, problemContentType...)
		r.addHeader("content-type", start)
	}
	if r.response().Headers == descriptors.IETFHeaders {
		r.addIETFHeaders()
	}
	return r.headers
}

// WantsXRateLimit reports whether the domain's clients are to get X-RateLimit headers.
func (r *Result) WantsXRateLimit() bool {
	return r.response().Headers == descriptors.XRateLimitHeaders
}

// response returns the domain's settings, or the defaults if no domain's rules were asked.
func (r *Result) response() descriptors.Response {
	if !r.Checked || r.Match.Domain == nil {
		return descriptors.Response{}
	}
	return r.Match.Domain.Response
}

// addHeader adds a header whose value is what headerText has gained since start.
func (r *Result) addHeader(name string, start int) {
	r.headers = append(r.headers, Header{Name: name, Value: r.headerText[start:]})
}

func (r *Result) addNumberHeader(name string, value uint64) {
	start := len(r.headerText)
	r.headerText = strconv.AppendUint(r.headerText, value, 10)
	r.addHeader(name, start)
}

func (r *Result) addXRateLimitHeaders() {
	if rate, ok := r.bindingRate(); ok {
		r.addNumberHeader("x-ratelimit-limit", uint64(rate.Limit))
		r.addNumberHeader("x-ratelimit-remaining", uint64(rate.Remaining))
		r.addNumberHeader("x-ratelimit-reset", rate.ResetSeconds)
	}
}

// bindingRate returns the rate that refused the call, else the rate of its
// descriptors with least left. A client hears nothing of a rate that is not enforced.
func (r *Result) bindingRate() (_ Rate, ok bool) {
	check := r.Decision.Refusal()
	if !r.Refused() {
		check = r.tightestOfDescriptors()
	}
	if check == nil || check.Rule.Shadow || r.shadow {
		return Rate{}, false
	}
	return rateOf(check)
}

// isBlock reports whether a check is that of an override's block, which only the engine takes for a rate.
func isBlock(check *engine.Check) bool { return check.Rule.Label == descriptors.BlockedLabel }

// tightestOfDescriptors is [Result.checkToReport] for all descriptors together.
func (r *Result) tightestOfDescriptors() (best *engine.Check) {
	for i := range r.Decision.Checks {
		check := &r.Decision.Checks[i]
		if !r.Match.IsSystem(check.Entry) {
			best = betterToReport(best, check)
		}
	}
	return best
}
