package descriptors

import (
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/ext-limiter/ext-limiter/engine"
)

// This file is the one description of the rule format. The decoder, its
// suggestions and the JSON Schema all follow these types and their tags:
//
//	key       the key's spelling; on the blank field, what messages call the whole
//	doc       what an editor shows
//	needs     one of these keys must stand beside it; on the blank field, in the whole
//	not       none of these keys may stand beside it
//	min, max  the bounds of a number; min of a duration
//	above     a lower bound that is itself too low
//	null      a key for one value may be left blank, as envoyproxy/ratelimit allows
//	short     on the blank field, the key that bare text stands for

// given is a value and where it was written: at its key, or at itself in a
// list. At is nil if the value is absent or null, and Value zero if it is bad.
type given[T any] struct {
	Value T
	At    *yaml.Node
}

func (g given[T]) present() bool { return g.At != nil }

func (g given[T]) or(fallback T) T {
	if g.present() {
		return g.Value
	}
	return fallback
}

type list[T any] = given[[]given[T]]

type documentText struct {
	_           struct{}             `key:"a file's top level" needs:"domain"`
	Domain      given[string]        `key:"domain" doc:"The domain that these rules belong to, as Envoy's filter names it."`
	Descriptors list[entryText]      `key:"descriptors" doc:"The entries that the first level of a descriptor is matched against."`
	Resources   given[resourceTexts] `key:"resources" doc:"Resources by name, which entries enter with resource."`
	System      given[resourceText]  `key:"system" doc:"Rules for every request of the domain, matched or not."`
	Authz       given[authzText]     `key:"authz" doc:"How ext_authz and ext_proc requests become descriptors."`
}

type entryText struct {
	_              struct{}              `key:"a descriptors entry" needs:"key"`
	Key            given[string]         `key:"key" doc:"The descriptor key that this entry is for."`
	Value          given[string]         `key:"value" null:"ok" doc:"The exact value, or a pattern in which * is any text. Absent: any value."`
	Regex          given[string]         `key:"regex" not:"value" doc:"An RE2 expression that the whole value must match."`
	CIDR           given[string]         `key:"cidr" not:"value regex" doc:"A network, such as 10.0.0.0/8, that must contain the value."`
	RateLimit      given[rateLimitText]  `key:"rate_limit" doc:"A fixed window for each distinct descriptor."`
	Flow           list[flowText]        `key:"flow" doc:"Flow rules for each distinct descriptor."`
	Degrade        list[degradeText]     `key:"degrade" doc:"Breakers for each distinct descriptor."`
	Resource       given[string]         `key:"resource" doc:"The named resource that all that matches enters."`
	Descriptors    list[entryText]       `key:"descriptors" doc:"The entries for the next level."`
	ShadowMode     given[bool]           `key:"shadow_mode" null:"ok" doc:"This entry's rules count and report, but never refuse."`
	QuotaMode      given[bool]           `key:"quota_mode" null:"ok" doc:"Refuse a request only when all of its quotas are spent."`
	ShareThreshold given[bool]           `key:"share_threshold" null:"ok" doc:"All values that match the pattern count as one."`
	DetailedMetric given[bool]           `key:"detailed_metric" null:"ok" doc:"Put the descriptor's values, of every level, in metrics."`
	ValueToMetric  given[bool]           `key:"value_to_metric" null:"ok" doc:"Put this level's value in metrics."`
	Metadata       given[map[string]any] `key:"metadata" doc:"Anything; returned to Envoy as dynamic metadata."`
}

type rateLimitText struct {
	_         struct{}            `key:"rate_limit" needs:"unit unlimited"`
	Unit      given[unitText]     `key:"unit" null:"ok" doc:"The window. Weeks, months and years follow the UTC calendar."`
	Requests  given[int64]        `key:"requests_per_unit" null:"ok" max:"4294967295" doc:"Hits in one window. Absent means 0, which refuses all."`
	Unlimited given[bool]         `key:"unlimited" null:"ok" doc:"Count nothing and admit all."`
	Name      given[string]       `key:"name" null:"ok" doc:"Names the limit in answers, in metrics and for replaces."`
	Replaces  list[replacedText]  `key:"replaces" doc:"Limits to switch off in a request that matches this one."`
	Share     given[engine.Share] `key:"share" doc:"How replicas share the count. Default: exact."`
}

// unitText is judged after decoding, since unlimited lets nonsense pass.
type unitText string

type replacedText struct {
	_    struct{}      `key:"a replaces item" needs:"name"`
	Name given[string] `key:"name" doc:"The name of another rate_limit."`
}

// resourceTexts is a map in file order: each At is the node of a name.
type resourceTexts []given[resourceText]

type resourceText struct {
	_       struct{}          `key:"a resource"`
	Flow    list[flowText]    `key:"flow" doc:"Rules on how much may pass."`
	Degrade list[degradeText] `key:"degrade" doc:"Breakers, which stop calls to what is failing."`
}

type flowText struct {
	_              struct{}             `key:"a flow rule" needs:"limit concurrency latency_target"`
	Limit          given[int64]         `key:"limit" not:"concurrency latency_target" doc:"Hits in each span of per."`
	Per            given[time.Duration] `key:"per" needs:"limit" min:"1ms" doc:"The span of limit. Default: 1s."`
	Buckets        given[int64]         `key:"buckets" needs:"limit" not:"queue burst" min:"1" max:"1000" doc:"The steps in which the window slides. Default: 10."`
	Queue          given[time.Duration] `key:"queue" needs:"limit" doc:"Space hits evenly, and hold a call for up to this long."`
	Burst          given[int64]         `key:"burst" needs:"limit" min:"1" doc:"Make a token bucket that holds this many hits."`
	WarmUp         given[time.Duration] `key:"warm_up" needs:"limit" min:"1ms" doc:"How long the limit takes to climb from limit / cold_factor."`
	ColdFactor     given[float64]       `key:"cold_factor" needs:"warm_up" above:"1" max:"1000000" doc:"How many times lower the limit starts. Default: 3."`
	Borrow         given[time.Duration] `key:"borrow" needs:"limit" not:"queue burst" doc:"A priority call may take from a bucket that starts sooner than this. Default: 500ms."`
	Reserve        given[float64]       `key:"reserve" max:"1" doc:"The fraction of the limit that only priority calls may use."`
	Concurrency    given[int64]         `key:"concurrency" doc:"Requests in flight."`
	MaxHold        given[time.Duration] `key:"max_hold" needs:"concurrency latency_target" min:"1ms" doc:"How long a slot is held without an outcome. Default: 30s."`
	LatencyTarget  given[time.Duration] `key:"latency_target" min:"1us" doc:"Hold requests in flight to those finished in the last second times this."`
	MinConcurrency given[int64]         `key:"min_concurrency" needs:"latency_target" min:"1" doc:"The least that latency_target allows in flight. Default: 10."`
	Origin         given[string]        `key:"origin" doc:"Applies to this caller; other means each caller that no rule names."`
	Entrance       given[string]        `key:"entrance" doc:"Applies to, and counts, calls that came in this way."`
	Relate         given[string]        `key:"relate" not:"queue burst warm_up entrance" doc:"Reads the count of this named resource instead of its own."`
	Name           given[string]        `key:"name" doc:"Names the rule in answers and metrics."`
	Shadow         given[bool]          `key:"shadow" doc:"Count and report, but never refuse or hold."`
	Share          given[engine.Share]  `key:"share" doc:"How replicas share the count. Default: exact."`
}

type degradeText struct {
	_           struct{}                 `key:"a degrade rule" needs:"error_ratio error_count slow_ratio avg_latency"`
	ErrorRatio  given[float64]           `key:"error_ratio" above:"0" max:"1" doc:"Open when this fraction of finished requests failed."`
	ErrorCount  given[int64]             `key:"error_count" not:"error_ratio" min:"1" doc:"Open when this many requests failed."`
	SlowRatio   given[float64]           `key:"slow_ratio" needs:"slow_after" not:"error_ratio error_count" above:"0" max:"1" doc:"Open when this fraction of finished requests was slow."`
	SlowAfter   given[time.Duration]     `key:"slow_after" needs:"slow_ratio" min:"1us" doc:"A request that takes longer is slow."`
	AvgLatency  given[time.Duration]     `key:"avg_latency" not:"error_ratio error_count slow_ratio" min:"1us" doc:"Open when the mean latency stays at or above this."`
	Window      given[time.Duration]     `key:"window" min:"1ms" doc:"How far back outcomes count. Default: 10s."`
	Buckets     given[int64]             `key:"buckets" min:"1" max:"1000" doc:"The steps in which the window slides. Default: 10."`
	MinRequests given[int64]             `key:"min_requests" not:"error_count" doc:"Outcomes needed to judge. Default: 10."`
	OpenFor     given[time.Duration]     `key:"open_for" min:"1ms" doc:"How long the breaker refuses every call. Default: 10s."`
	Probes      given[int64]             `key:"probes" doc:"Calls that test the upstream afterwards; 0 lets all back. Default: 1."`
	Errors      list[engine.StatusRange] `key:"errors" doc:"The statuses that are failures, such as 5xx, 429 or 502-504. Default: 5xx."`
	Name        given[string]            `key:"name" doc:"Names the rule in answers and metrics."`
	Shadow      given[bool]              `key:"shadow" doc:"Open, close and report, but never refuse."`
	Share       given[engine.Share]      `key:"share" doc:"How replicas share the breaker. Default: exact."`
}

type authzText struct {
	_           struct{}                  `key:"authz"`
	Hosts       list[string]              `key:"hosts" doc:"The hosts that select this domain: exact, *.suffix or *. Default: all. Empty: none."`
	TrustedHops given[int64]              `key:"trusted_hops" max:"100" doc:"Proxies in front of Envoy whose X-Forwarded-For remote_address believes."`
	Descriptors list[[]given[sourceText]] `key:"descriptors" doc:"The descriptors to build, each a list of sources."`
}

type sourceText struct {
	_           struct{}      `key:"an authz source" needs:"key from" short:"from"`
	Key         given[string] `key:"key" doc:"The entry's key. Default: the same as from."`
	From        given[string] `key:"from" doc:"path, method, host, remote_address, principal, header.NAME, query.NAME, context.NAME or jwt.CLAIM."`
	Default     given[string] `key:"default" doc:"The value if the source is missing or empty. Without it, a missing source drops the descriptor."`
	Value       given[string] `key:"value" needs:"key" not:"from default trusted_hops" doc:"A fixed value, in place of a source."`
	TrustedHops given[int64]  `key:"trusted_hops" max:"100" doc:"For remote_address: proxies in front of Envoy whose X-Forwarded-For is believed."`
}
