// Package ratelimitstats presents the service's figures under the names of
// envoyproxy/ratelimit, to Prometheus and to statsd, so that its dashboards keep working.
//
// Both read the counters on their own time, so neither can delay a call.
package ratelimitstats

import (
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/activity"
)

const (
	grpcMethod   = "ShouldRateLimit"
	methodPrefix = "ratelimit_server." + grpcMethod + "." // in statsd
)

// Config is what [Stats] reads.
type Config struct {
	Rules             *descriptors.Live
	Hits              *activity.Hits
	CallsWithoutRedis func() uint64

	// Milliseconds makes response_time_seconds hold milliseconds, as it does under Envoy Gateway.
	Milliseconds bool
}

// Stats is a Prometheus collector, and the source of a [Statsd]. It is safe for concurrent use.
type Stats struct {
	config    Config
	addresses *regexp.Regexp

	calls, badCalls atomic.Uint64
	histogram       prometheus.Histogram // of response times, for Prometheus
	times           responseTimes        // for statsd
}

// New returns figures that start at zero.
func New(config Config) *Stats {
	return &Stats{
		config:    config,
		addresses: regexp.MustCompile(`\d{1,3}(\.\d{1,3}){3}`),
		histogram: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:        prefix + "response_time_seconds",
			Help:        "Time to answer a rate limit call, without any hold.",
			ConstLabels: prometheus.Labels{"grpc_method": grpcMethod},
		}),
	}
}

// Observe counts a call of the rate limit service that was answered in so many seconds.
func (s *Stats) Observe(seconds float64) {
	s.calls.Add(1)
	s.times.add(seconds)
	if s.config.Milliseconds {
		s.histogram.Observe(1000 * seconds)
	} else {
		s.histogram.Observe(seconds)
	}
}

// BadRequest counts a call of the rate limit service that was malformed or past a limit.
func (s *Stats) BadRequest() { s.badCalls.Add(1) }

// A counter is one figure, under both of its names.
type counter struct {
	statsd string
	metric string // without the prefix
	labels prometheus.Labels
	value  uint64
}

// counters returns every figure but the response times. Several may have the same names.
func (s *Stats) counters() []counter {
	const service = "ratelimit.service."
	failed := func(kind string, value uint64) counter {
		return counter{service + "call.should_rate_limit." + kind, "should_rate_limit_error", prometheus.Labels{"err_type": kind}, value}
	}
	loads := s.config.Rules.Status()
	goodLoads := loads.Reloads
	if !loads.Loaded.IsZero() {
		goodLoads++
	}
	all := []counter{
		{methodPrefix + "total_requests", "total_requests", prometheus.Labels{"grpc_method": grpcMethod}, s.calls.Load()},
		{service + "config_load_success", "config_load_success", nil, goodLoads},
		{service + "config_load_error", "config_load_error", nil, loads.Failures},
		failed("redis_error", s.config.CallsWithoutRedis()),
		failed("service_error", s.badCalls.Load()),
	}
	for _, hits := range s.config.Hits.Totals(time.Now()) {
		path := s.pathOf(hits.Domain, hits.Entry)
		labels := labelsOf(path)
		add := func(name string, value uint64) {
			all = append(all, counter{service + "rate_limit." + path + "." + name, "rate_limit_" + name, labels, value})
		}
		add("total_hits", hits.Within+hits.Over)
		add("within_limit", hits.Within)
		add("near_limit", hits.Near)
		add("over_limit", hits.Over)
		add("shadow_mode", hits.Shadow)
	}
	return all
}

// pathOf returns DOMAIN.LEVEL1.LEVEL2, and so on, with no character that means something to statsd.
func (s *Stats) pathOf(domain, entry string) string {
	path := strings.Join(append([]string{domain}, levelsOf(entry)...), ".")
	path = s.addresses.ReplaceAllStringFunc(path, func(address string) string { return strings.ReplaceAll(address, ".", "_") })
	return strings.Map(func(r rune) rune {
		if r == ':' || r == '|' || !strconv.IsPrint(r) {
			return '_'
		}
		return r
	}, path)
}

// levelsOf turns the path of an entry, such as `route="a,b",user`, into "route_a,b" and "user".
func levelsOf(entry string) (levels []string) {
	for entry != "" {
		level, rest := cutText(entry, "=,")
		if afterKey, hasValue := strings.CutPrefix(rest, "="); hasValue {
			var value string
			value, rest = cutText(afterKey, ",")
			level += "_" + value
		}
		levels = append(levels, level)
		entry = strings.TrimPrefix(rest, ",")
	}
	return levels
}

// cutText returns the quoted text at the start, or else the text before the first of the stops.
func cutText(text, stops string) (first, rest string) {
	if quoted, err := strconv.QuotedPrefix(text); err == nil && quoted[0] == '"' {
		first, _ = strconv.Unquote(quoted)
		return first, text[len(quoted):]
	}
	if i := strings.IndexAny(text, stops); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}

// labelsOf splits a path at its dots, as the stock statsd mappings do. Deeper levels have no label.
func labelsOf(path string) prometheus.Labels {
	labels := prometheus.Labels{}
	names := []string{"domain", "key1", "key2"}
	for i, part := range strings.SplitN(path, ".", len(names)+1) {
		if i < len(names) {
			labels[names[i]] = part
		}
	}
	return labels
}
