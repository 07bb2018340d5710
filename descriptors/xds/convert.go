package xds

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	configv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
)

// maxDepth bounds the nesting of entries. Envoy Gateway allows 128 headers in a selector, and nests them.
const maxDepth = 256

// domains is rules as the server sent them, by domain. It is a [descriptors.Generated] input.
type domains map[string]*domain

// Generated implements [descriptors.Generated].
func (domains) Generated() {}

// Documents implements [descriptors.Input].
func (d domains) Documents(load *descriptors.Load) iter.Seq[*model.Field[model.Document]] {
	return func(yield func(*model.Field[model.Document]) bool) {
		for _, name := range slices.Sorted(maps.Keys(d)) {
			if !yield(converter{load}.document(name, d[name])) {
				return
			}
		}
	}
}

// converter turns messages into the documents that rule files are read into.
type converter struct{ *descriptors.Load }

// placed is an entry and its place in its domain's message, such as xds:shop:descriptors[0][2].
type placed struct {
	*configv3.RateLimitDescriptor
	at problem.Position
}

func (c converter) place(entries []*configv3.RateLimitDescriptor, parent problem.Position) []placed {
	all := make([]placed, len(entries))
	for i, entry := range entries {
		c.Throttle.Step()
		all[i] = placed{entry, problem.Position{File: parent.File + "[" + strconv.Itoa(i) + "]"}}
	}
	return all
}

func (c converter) document(name string, rules *domain) *model.Field[model.Document] {
	at := problem.Position{File: "xds:" + strings.Trim(problem.Quote(name), `"`)}
	listAt := problem.Position{File: at.File + ":descriptors"}
	return &model.Field[model.Document]{At: at, Value: model.Document{
		Domain:      field(name, at),
		Descriptors: c.entries(c.place(rules.entries, listAt), 1),
	}}
}

// entries converts siblings. Those with the same key and value become one entry.
func (c converter) entries(siblings []placed, depth int) model.List[model.Entry] {
	if len(siblings) == 0 {
		return model.List[model.Entry]{}
	}
	if depth > maxDepth {
		c.Problems.Add(siblings[0].at, "entries are nested more than %d deep; use fewer levels", maxDepth)
		return model.List[model.Entry]{}
	}
	var order []descriptors.Entry
	repeats := map[descriptors.Entry][]placed{}
	for _, sibling := range siblings {
		c.Throttle.Step()
		selector := descriptors.Entry{Key: sibling.GetKey(), Value: sibling.GetValue()}
		if repeats[selector] == nil {
			order = append(order, selector)
		}
		repeats[selector] = append(repeats[selector], sibling)
	}
	list := make([]model.Field[model.Entry], len(order))
	for i, selector := range order {
		list[i] = c.entry(repeats[selector], depth)
	}
	return field(list, siblings[0].at)
}

// entry merges the repeats of one key and value: it has all their limits and all their children.
func (c converter) entry(repeats []placed, depth int) model.Field[model.Entry] {
	c.Throttle.Step()
	first := repeats[0]
	entry := model.Entry{Key: field(first.GetKey(), first.at), Value: unlessZero(first.GetValue(), first.at)}
	var limited, children []placed
	for _, repeat := range repeats {
		children = append(children, c.place(repeat.GetDescriptors(), repeat.at)...)
		if repeat.GetRateLimit() != nil {
			limited = append(limited, repeat)
		}
		if repeat.GetDetailedMetric() {
			entry.DetailedMetric = field(true, repeat.at)
		}
		if repeat.GetMetadata() != nil && !entry.Metadata.Present() {
			entry.Metadata = field(repeat.GetMetadata().AsMap(), repeat.at)
		}
	}
	if len(limited) > 0 {
		c.addLimits(&entry, limited)
	}
	entry.Descriptors = c.entries(children, depth+1)
	return field(entry, first.at)
}

// addLimits makes the first limit, in an order that does not depend on the server's,
// the entry's rate_limit. The others become flow rules, so that each of them holds.
func (c converter) addLimits(entry *model.Entry, limited []placed) {
	slices.SortStableFunc(limited, func(a, b placed) int {
		return cmp.Or(compareKinds(a, b), cmp.Compare(a.GetRateLimit().GetRequestsPerUnit(), b.GetRateLimit().GetRequestsPerUnit()))
	})
	// Of two limits of one kind, the higher is never reached.
	limited = slices.CompactFunc(limited, func(a, b placed) bool { return compareKinds(a, b) == 0 })

	first := limited[0]
	entry.RateLimit = field(rateLimit(first), first.at)
	entry.ShadowMode = unlessZero(first.GetShadowMode(), first.at)
	entry.QuotaMode = unlessZero(first.GetQuotaMode(), first.at)
	for _, other := range limited[1:] {
		if !other.GetRateLimit().GetUnlimited() {
			entry.Flow = field(append(entry.Flow.Value, c.flow(other)), other.at)
		}
	}
}

// compareKinds puts enforced limits before shadows, those before unlimited ones, and then orders by unit.
func compareKinds(a, b placed) int {
	rank := func(p placed) int {
		switch {
		case p.GetRateLimit().GetUnlimited():
			return 2
		case p.GetShadowMode():
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.GetRateLimit().GetUnit(), b.GetRateLimit().GetUnit()))
}

func rateLimit(p placed) model.RateLimit {
	policy := p.GetRateLimit()
	limit := model.RateLimit{
		Requests:  field(int64(policy.GetRequestsPerUnit()), p.at),
		Unlimited: field(policy.GetUnlimited(), p.at),
		Name:      unlessZero(policy.GetName(), p.at),
	}
	if policy.GetUnit() != configv3.RateLimitUnit_UNKNOWN {
		limit.Unit = field(unitName(policy), p.at)
	}
	for _, replaced := range policy.GetReplaces() {
		item := field(model.Replaced{Name: field(replaced.GetName(), p.at)}, p.at)
		limit.Replaces = field(append(limit.Replaces.Value, item), p.at)
	}
	return limit
}

func (c converter) flow(p placed) model.Field[model.Flow] {
	policy := p.GetRateLimit()
	flow := model.Flow{
		Limit:  field(int64(policy.GetRequestsPerUnit()), p.at),
		Per:    unlessZero(model.Span{Unit: unitName(policy).Unit()}, p.at),
		Name:   unlessZero(policy.GetName(), p.at),
		Shadow: unlessZero(p.GetShadowMode(), p.at),
	}
	if !flow.Per.Present() {
		c.Problems.Add(p.at, "a repeated entry has the unit %s; send %s", unitName(policy), problem.OneOf(model.UnitNames()))
	}
	return field(flow, p.at)
}

func unitName(policy *configv3.RateLimitPolicy) model.UnitName {
	return model.UnitName(strings.ToLower(policy.GetUnit().String()))
}

func field[T any](value T, at problem.Position) model.Field[T] {
	return model.Field[T]{Value: value, At: at}
}

// unlessZero is for the fields in which protobuf cannot tell zero from absent.
func unlessZero[T comparable](value T, at problem.Position) model.Field[T] {
	var zero T
	if value == zero {
		return model.Field[T]{}
	}
	return field(value, at)
}
