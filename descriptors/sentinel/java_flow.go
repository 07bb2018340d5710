package sentinel

import (
	"strings"
	"time"
	"unicode"
)

// The values of a flow rule's grade.
const (
	gradeConcurrency = iota
	gradeQPS
)

// The values of a flow rule's strategy.
const (
	strategyDirect = iota
	strategyRelate
	strategyChain
)

// The bits of a flow rule's controlBehavior. With neither, it rejects.
const (
	behaviorWarmUp = 1 << iota
	behaviorPace
)

func javaFlowRule(o *object, owner resourceName) rule {
	grade := o.choice("grade", gradeQPS, "concurrency", "QPS")
	behavior := o.choice("controlBehavior", 0, "reject", "warm-up", "pacing", "warm-up and pacing")
	count := o.threshold("count")

	var limit rateLimit
	var r rule
	if grade == gradeConcurrency {
		if behavior != 0 {
			o.note("controlBehavior is left out: Sentinel ignores it for concurrency.")
		}
		r = concurrencyRule(o, count)
	} else {
		limit = javaRateLimit(o, count, behavior)
		r = limit.rule(o)
	}

	setOrigin(o, &r)
	switch o.choice("strategy", strategyDirect, "direct", "relate", "chain") {
	case strategyRelate:
		relate(o, &r, limit, owner)
	case strategyChain:
		setEntrance(o, &r)
	}
	noteClusterMode(o)
	o.ignore("refResource", "warmUpPeriodSec", "maxQueueingTimeMs", "clusterConfig") // the dashboard writes them for every rule
	return r
}

func javaRateLimit(o *object, count float64, behavior int) rateLimit {
	limit := perSecond(count)
	if count == 0 {
		return limit // it refuses every call, whatever its behaviour
	}
	if behavior&behaviorPace != 0 {
		limit.paces = true
		limit.queue = o.duration("maxQueueingTimeMs", 500, time.Millisecond)
	}
	if behavior&behaviorWarmUp != 0 {
		limit.warmUp = o.duration("warmUpPeriodSec", 10, time.Second)
	}
	return limit
}

func setOrigin(o *object, r *rule) {
	origin := o.exactName("limitApp")
	if strings.TrimSpace(origin) == "" || origin == "default" {
		return
	}
	lower := strings.ToLower(origin)
	if lower != origin && (lower == "default" || lower == "other") {
		o.note("limitApp %q is the name of one caller, here and in Sentinel. Only %q is special.", origin, lower)
	}
	checkPrintable(o, "limitApp", origin)
	r.setScope("origin", origin)
}

func setEntrance(o *object, r *rule) {
	entrance := readRefResource(o)
	checkPrintable(o, "refResource", entrance)
	r.setScope("entrance", entrance)
	if entrance == "sentinel_default_context" {
		o.note("No entrance is the default here: calls must send this one as limiter.entrance.")
	}
}

func checkPrintable(o *object, name, text string) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		o.fail("%s is %q; remove the control character", name, text)
	}
}

func noteClusterMode(o *object) {
	const globalThreshold = 1
	if !o.boolean("clusterMode") {
		return
	}
	o.note("clusterMode: replicas share this limit when they are served with --redis; clusterConfig is left out.")
	config, ok := newObject(o.field("clusterConfig").raw)
	if !ok || config.number("thresholdType", 0) != globalThreshold {
		o.note("Sentinel multiplied this limit by the number of connected clients. Do so by hand.")
	}
}
