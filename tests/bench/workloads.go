package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// roomy is a limit that no run reaches.
const roomy = 1_000_000_000

const (
	flow    = "flow: [{%s}]"
	degrade = "degrade: [{%s}]"
)

func dailyLimit() kind {
	return kind{name: "rate_limit", form: "rate_limit: {unit: day, %s}", admits: fmt.Sprint("requests_per_unit: ", roomy), refuses: "requests_per_unit: 1"}
}

func concurrency() kind {
	return kind{name: "concurrency", form: "flow: [{max_hold: 1h, %s}]", admits: fmt.Sprint("concurrency: ", roomy), refuses: "concurrency: 1"}
}

func breaker() kind {
	return kind{name: "breaker", form: degrade, admits: "error_ratio: 0.5", refuses: "error_count: 1, open_for: 1h", breaks: true}
}

// groups returns every row, in the order of the table.
func (s *settings) groups() []group {
	var (
		ours, exact, mirror = s.limiterServer(""), s.limiterServer("exact"), s.limiterServer("mirror")
		stock, floor        = fixedReplyServer("stock"), fixedReplyServer("tuned")

		incumbent = s.ratelimitServer()
		inMemory  = s.limitadorServer(limitador, "memory", "--cache", "10000000")
		onRedis   = s.limitadorServer(limitadorRedis, "redis")
		cached    = s.limitadorServer(limitadorCached, "redis_cached", "--max-cached", "10000000", "--batch-size", "1000", "--response-timeout", "2000")

		everyone = []server{ours, exact, mirror, incumbent, inMemory, onRedis, cached, stock, floor}
		rivals   = []server{ours, incumbent, inMemory, floor}

		memoryTargets = []target{below(cpu, 3.5, ratelimit), below(p99, 2, ratelimit), below(cpu, 1.5, limitador), near(cpu, 1.1, grpcFloor)}
		coldTargets   = []target{below(cpu, 2, ratelimit), below(cpu, 2, limitadorRedis)}
	)
	return slices.Concat(
		[]group{
			row{workload: "one key", headline: true}.on(everyone...).
				aim(ours, memoryTargets...).aim(exact, below(cpu, 3, ratelimit)),
			row{workload: "100,000 keys", keys: 100_000, headline: true}.on(everyone...).
				aim(ours, memoryTargets...).aim(exact, coldTargets...),
			row{workload: "never-seen keys", keys: neverSeen, headline: true}.on(ours, exact, mirror, incumbent, inMemory, onRedis, cached).
				aim(exact, append(coldTargets, near(cpu, 1.6, ours.name))...),
			row{workload: "10,000 calls a second", keys: 1000, perSecond: 10_000, streams: 1000}.on(rivals...).aim(ours, near(p99, 1, limitador)),
			slices.Concat(
				row{workload: "5,000 calls a second", keys: 1000, perSecond: 5000, streams: 1000}.on(rivals...).aim(ours, atMost(memory, 40)),
				row{workload: "5,000 calls a second, all traced", keys: 1000, perSecond: 5000, streams: 1000, traced: true}.on(ours),
			),
			row{workload: "one key, 64x1", conns: 64, streams: 1}.on(rivals...).aim(ours, below(cpu, 2.3, ratelimit)),
			row{workload: "100,000 keys, 64x1", keys: 100_000, conns: 64, streams: 1}.on(ours, incumbent).aim(ours, below(cpu, 2.3, ratelimit)),
			row{workload: "one key, 4x4", streams: 4}.on(rivals...),
			row{workload: "one key, two cores", cores: 2}.on(rivals...),
			row{workload: "one key, refused", refused: true}.on(ours, incumbent, inMemory),
			row{workload: "4 descriptors", descriptors: 4, keys: 1000}.on(ours, exact, incumbent, inMemory),
			row{workload: "16 descriptors", descriptors: 16, keys: 1000}.on(ours, exact, incumbent, inMemory),
			row{workload: "256 descriptors", descriptors: 256, keys: 1000, streams: 4}.on(ours, incumbent),
			envoyRows("through Envoy, one key", 1, ours, incumbent, inMemory),
			envoyRows("through Envoy, 1,000 keys", 1000, ours, incumbent, inMemory),
			doorRows(ours),
			featureRows(ours),
			overloadRows(ours),
			keyRows(ours, incumbent),
			s.waitingRows(ours),
		},
		ruleCountRows(ours),
		kindRows(ours, exact, mirror),
	)
}

func doorRows(ours server) group {
	const yardstick = "door, rate limit"
	return slices.Concat(
		row{workload: yardstick}.on(ours),
		row{workload: "door, ext_authz with 30 headers", door: extAuthz, targets: []target{within(cpu, 1.5, yardstick)}}.on(ours),
		row{workload: "door, ext_proc", door: extProc}.on(ours),
		row{workload: "door, ext_proc with an outcome", door: extProc, kind: concurrency()}.on(ours),
		row{workload: "door, /json", door: jsonDoor}.on(ours),
		row{workload: "door, /check", door: checkDoor}.on(ours),
		row{workload: "door, access log", kind: breaker(), measure: measureOutcomes, targets: []target{within(cpu, 0.5, yardstick)}}.on(ours),
	)
}

// envoyRows find what limiting adds to the cost of a request, in Envoy and the service together.
func envoyRows(workload string, keys int64, ours server, peers ...server) group {
	byQuotas := ours
	byQuotas.name += ", by quotas"
	byQuotas.filter = quotaFilter
	// A rate whose counts outlast the other rows' turns, so that the audit finds them.
	rate := kind{form: flow, admits: "limit: 50000000, per: 50s"}
	calls := row{workload: workload, door: throughEnvoy, keys: keys, streams: 8, measure: measureThroughEnvoy}
	quotas := calls
	quotas.kind = rate
	return slices.Concat(calls.on(envoyAlone(), ours), quotas.on(byQuotas), calls.on(peers...)).
		aim(byQuotas, below(addedCPU, 3, limitador))
}

// featureRows show what each feature adds to a call.
func featureRows(ours server) group {
	const yardstick = "feature, none"
	named := kind{form: flow, admits: fmt.Sprintf("name: %s, per: day, limit: %d", namedRule, roomy)}
	lockout := kind{form: flow, admits: fmt.Sprint("per: 15m, lockout: 15m, limit: ", roomy)}
	countIf := kind{form: flow, admits: fmt.Sprint("per: 15m, count_if: [401], limit: ", roomy)}
	countBy := kind{form: "count_by: [" + descriptorKey + "], " + flow, admits: named.admits}
	var g group
	for _, r := range []row{
		{workload: yardstick},
		{workload: "feature, 10 overrides", overrides: 10},
		{workload: "feature, 100,000 overrides", overrides: 100_000, targets: []target{within(cpu, 1.05, yardstick)}},
		{workload: "feature, ietf headers", topLevel: "response: {headers: ietf}\n"},
		{workload: "feature, count_by", kind: countBy},
		{workload: "feature, lockout", kind: lockout},
		{workload: "feature, count_if", kind: countIf},
		{workload: "feature, ratelimit's metrics", env: []string{
			"CONFIG_TYPE=FILE", "USE_STATSD=false", "USE_PROMETHEUS=true", "PROMETHEUS_ADDR=" + address("0"),
		}},
	} {
		r.kind = cmp.Or(r.kind, named)
		r.keys = 200_000
		g = append(g, r.on(ours)...)
	}
	return g
}

// overloadRows ask for 60% of the peak rate, which on one core is 1/0.6 of its CPU time a call.
func overloadRows(ours server) group {
	const peak = "overload, the peak before it"
	overload := func(workload string, conns int) group {
		return row{workload: workload, conns: conns, streams: overloadCalls / conns, measure: measureOverload, targets: []target{within(cpu, 1.66, peak)}}.on(ours)
	}
	return slices.Concat(row{workload: peak}.on(ours), overload("overload, 4x2500 within 20 ms", 4), overload("overload, 100x100 within 20 ms", 100))
}

func keyRows(ours, incumbent server) group {
	const million = "1,000,000 live keys"
	return slices.Concat(
		row{workload: million, keys: 1_000_000}.on(ours, incumbent).aim(ours, atMost(memory, 100)),
		row{workload: "10,000,000 live keys", keys: 10_000_000, targets: []target{within(memory, 10, million), within(cpu, 1.3, million)}}.on(ours),
	)
}

// ruleCountRows spread their calls over all the rules.
func ruleCountRows(ours server) []group {
	const few, exactly = "10 rules", "value: %q"
	upkeep := func(workload string, rules int64, targets ...target) group {
		return row{workload: workload, keys: rules, selector: exactly, entries: []string{canaryEntry}, measure: measureUpkeep, targets: targets}.on(ours)
	}
	return []group{
		slices.Concat(
			row{workload: few, keys: 10, selector: exactly}.on(ours),
			row{workload: "10,000 rules", keys: 10_000, selector: exactly}.on(ours),
			row{workload: "100,000 rules", keys: 100_000, selector: exactly, targets: []target{within(cpu, 1.2, few)}}.on(ours),
			row{workload: "1,000 prefix patterns", keys: 1000, selector: `value: "%.12s*"`}.on(ours),
			row{workload: "1,000 inner patterns", keys: 1000, selector: `value: "*%.12s*"`}.on(ours),
			row{workload: "1,000 regex patterns", keys: 1000, selector: `regex: "%.12s[0-9a-f]+"`}.on(ours),
		),
		slices.Concat(
			upkeep("upkeep of 10 rules", 10),
			upkeep("upkeep of 10,000 rules", 10_000),
			upkeep("upkeep of 100,000 rules", 100_000, atMost(loadTime, 2), atMost(slowest, 20), atMost(memory, 300)),
		),
	}
}

func (s *settings) waitingRows(ours server) group {
	pacing := func(workload string, perSecond, conns, streams int) group {
		pacer := kind{form: flow, admits: fmt.Sprint("queue: 1s, limit: ", perSecond)}
		return row{workload: workload, kind: pacer, conns: conns, streams: streams, measure: measurePacing(float64(perSecond))}.on(ours)
	}
	return slices.Concat(
		pacing("pacing at 10 a second", 10, 1, 2),
		pacing("pacing at 2,500 a second", 2500, 4, 32),
		pacing("pacing at 50,000 a second", 50_000, 4, 256),
		row{workload: "beside 10,000 held calls", entries: []string{s.heldEntry()}, measure: measureBesideHeld}.on(ours),
	)
}

func kindRows(ours, exact, mirror server) []group {
	wide := fmt.Sprint("limit: ", roomy)
	var groups []group
	for _, k := range []kind{
		dailyLimit(),
		{name: "sliding window", form: flow, admits: wide, refuses: "limit: 1, per: 1h"},
		{name: "pacer", form: "flow: [{queue: 500ms, %s}]", admits: wide, refuses: "limit: 1, per: 1h"},
		{name: "token bucket", form: flow, admits: wide + ", burst: 1000000", refuses: "limit: 1, per: 1h, burst: 1"},
		{name: "warm-up", form: "flow: [{warm_up: 10m, %s}]", admits: wide, refuses: "limit: 3"},
		concurrency(),
		{name: "adaptive concurrency", form: "flow: [{latency_target: 100ms, max_hold: 1h, %s}]", admits: fmt.Sprint("min_concurrency: ", roomy), refuses: "min_concurrency: 1"},
		breaker(),
	} {
		servers := []server{ours, exact, mirror}
		if strings.HasSuffix(k.name, "concurrency") {
			servers = servers[:2] // slots cannot be mirrored
		}
		admitted := row{workload: "kind " + k.name + ", admitted", kind: k}.on(servers...)
		if k.name == "pacer" || k.name == "token bucket" {
			admitted.aim(exact, atMost(commands, 0.01))
		}
		groups = append(groups, slices.Concat(
			admitted,
			row{workload: "kind " + k.name + ", refused", kind: k, refused: true}.on(servers...),
		))
	}
	return groups
}
