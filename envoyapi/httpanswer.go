package envoyapi

import (
	"net/http"
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

// writeStatus writes the HttpStatus of a refusal in field num.
func (c *call) writeStatus(num protowire.Number) {
	code := uint64(http.StatusTooManyRequests)
	if c.refusal.verdict == engine.Degrade {
		code = http.StatusServiceUnavailable
	}
	status := c.out.open(num)
	c.out.number(1, code)
	c.out.close(status)
}

// shownRate returns the rate that X-RateLimit headers describe, or nil: the one
// that refused the call, else that of its descriptors with the least left. A
// client hears nothing of a rate that is not enforced.
func (s *Server) shownRate(c *call) *engine.Check {
	if !c.judged || s.Shadow {
		return nil
	}
	check := c.decision.Refusal()
	if !c.refused() {
		check = telling(c.decision.Checks, func(entry int) bool {
			return slices.ContainsFunc(c.match.Results, func(r descriptors.Result) bool { return r.Owns(entry) })
		})
	}
	if _, isRate := periodOf(check); !isRate || check.Rule.Shadow {
		return nil
	}
	return check
}

// writeHeaders writes the headers for the client as the repeated field num. rate may be nil.
func (c *call) writeHeaders(num protowire.Number, rate *engine.Check) {
	if c.refusal.retryAfter > 0 {
		c.writeHeader(num, "retry-after", seconds(c.refusal.retryAfter))
	}
	if rate != nil {
		c.writeHeader(num, "x-ratelimit-limit", uint64(rate.Limit))
		c.writeHeader(num, "x-ratelimit-remaining", uint64(remaining(rate)))
		c.writeHeader(num, "x-ratelimit-reset", seconds(rate.Reset))
	}
}

// writeHeader writes a HeaderValueOption.
func (c *call) writeHeader(num protowire.Number, name string, n uint64) {
	// ext_authz reads value, and ext_proc raw_value.
	field := protowire.Number(2)
	if c.door == metrics.ExtProc {
		field = 3
	}
	w := &c.out
	option, header := w.open(num), w.open(1)
	w.text(1, name)
	value := w.open(field)
	w.b = strconv.AppendUint(w.b, n, 10)
	w.close(value)
	w.close(header)
	w.number(3, uint64(corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD))
	w.close(option)
}

// ruleMetadata returns the metadata of the entries that an admitted call matched.
func (c *call) ruleMetadata() (all map[string]any) {
	if c.judged && !c.refused() {
		for i := range c.match.Results {
			if metadata := c.match.Results[i].Metadata; metadata != nil {
				all = merged(all, metadata)
			}
		}
	}
	return all
}
