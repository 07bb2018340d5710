package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
	"github.com/ext-limiter/ext-limiter/internal/ratelimitstats"
)

// ratelimitFlags are the flags of serve for the optional features of envoyproxy/ratelimit.
type ratelimitFlags struct {
	QuotaMode       bool     `help:"Turn on quota_mode for every rate_limit. A call is then refused only when all of its limits are spent."`
	LimitHeaders    []string `placeholder:"NAME" help:"Add three response headers with these names: limit, remaining and reset. They describe the limit that has the least left."`
	EchoRequest     bool     `help:"Return each request's domain, descriptors and hits as dynamic metadata."`
	ReadyNeedsRules bool     `help:"Fail readiness checks while no domain is loaded."`

	Metrics        bool          `name:"ratelimit-metrics" help:"Also export envoyproxy/ratelimit's metrics, ratelimit_service_*."`
	Milliseconds   bool          `name:"ratelimit-metrics-ms" help:"Put milliseconds in ratelimit_service_response_time_seconds, as Envoy Gateway does."`
	NearLimitRatio float64       `default:"0.8" help:"Count a hit as near_limit once this share of its limit is used."`
	Statsd         string        `placeholder:"URL" help:"Send those metrics to statsd, at tcp://HOST:PORT, udp://HOST:PORT or dogstatsd://HOST:PORT. Add ?NAME=VALUE for a tag."`
	StatsdInterval time.Duration `default:"10s" help:"How often to send to statsd."`
}

// Validate is called by kong.
func (f *ratelimitFlags) Validate() error {
	isBadName := func(name string) bool { return !httpguts.ValidHeaderFieldName(name) }
	switch {
	case len(f.LimitHeaders) > 0 && (len(f.LimitHeaders) != 3 || slices.ContainsFunc(f.LimitHeaders, isBadName)):
		return errors.New("--limit-headers takes three header names, such as RateLimit-Limit,RateLimit-Remaining,RateLimit-Reset")
	case !isShare(f.NearLimitRatio):
		return errors.New("--near-limit-ratio must be from 0 to 1")
	case f.StatsdInterval <= 0:
		return errors.New("--statsd-interval must be more than 0")
	}
	return nil
}

func (f *ratelimitFlags) extras() envoyapi.Extras {
	return envoyapi.Extras{LimitHeaders: f.LimitHeaders, EchoRequest: f.EchoRequest}
}

// newHits returns nil if nobody would read them.
func (f *ratelimitFlags) newHits() *activity.Hits {
	if !f.Metrics && f.Statsd == "" {
		return nil
	}
	return activity.NewHits(f.NearLimitRatio)
}

// statsdServer returns nil without --statsd.
func (f *ratelimitFlags) statsdServer() (*ratelimitstats.Statsd, error) {
	if f.Statsd == "" {
		return nil, nil
	}
	server, err := ratelimitstats.ParseStatsd(f.Statsd)
	if err != nil {
		return nil, fmt.Errorf("--statsd: %w", err)
	}
	return &server, nil
}

// startStats presents hits as the flags ask. Call stop after the ports have stopped.
func (f *ratelimitFlags) startStats(statsd *ratelimitstats.Statsd, hits *activity.Hits, rules *descriptors.Live,
	recorder *activity.Recorder, meter *metrics.Metrics, log *slog.Logger,
) (stop func()) {
	stop = func() {}
	if hits == nil {
		return stop
	}
	stats := ratelimitstats.New(ratelimitstats.Config{Rules: rules, Hits: hits, CallsWithoutRedis: recorder.CallsWithoutStore, Milliseconds: f.Milliseconds})
	meter.CopyTo("ratelimit", stats)
	if f.Metrics {
		meter.Register(stats)
	}
	if statsd == nil {
		return stop
	}
	return stats.SendTo(*statsd, f.StatsdInterval, log)
}

// ratelimitLogKeys gives a JSON log line the keys and level names of envoyproxy/ratelimit's.
func ratelimitLogKeys(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Key {
	case slog.TimeKey:
		attr.Key = "@timestamp"
	case slog.MessageKey:
		attr.Key = "@message"
	case slog.LevelKey:
		attr.Value = slog.StringValue(strings.Replace(strings.ToLower(attr.Value.String()), "warn", "warning", 1))
	}
	return attr
}
