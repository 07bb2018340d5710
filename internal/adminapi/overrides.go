package adminapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/changes"
)

const (
	maxMatchBytes  = 1024
	maxReasonBytes = 256
	maxDays        = 366

	defaultListed = 1000
	maxListed     = 1_000_000

	staysBlocked = "it stays blocked by an override; see ext-limiter override list"
)

// ApplyTo returns the Apply of a [changes.Config] that puts overrides in force among rules.
func ApplyTo(rules *descriptors.Live) func([]changes.Override) {
	return func(newestFirst []changes.Override) {
		list := make([]descriptors.Override, 0, len(newestFirst))
		for _, o := range slices.Backward(newestFirst) { // the last in the list wins
			list = append(list, ruleOverride(o))
		}
		rules.SetOverrides(list)
	}
}

func ruleOverride(o changes.Override) descriptors.Override {
	result := descriptors.Override{ID: o.ID(), Domain: o.Domain, Resource: o.Resource, Rule: o.Rule, Limit: o.Limit, Until: o.Until, Reason: o.Reason}
	if o.Match != "" {
		result.Match, _ = descriptors.ParseDescriptor(o.Match) // it came from FormatDescriptor
	}
	if o.Breaker != "" {
		result.Breaker = engine.Forced(slices.Index(breakerNames(), o.Breaker))
	}
	return result
}

// breakerNames has the name of each [engine.Forced] at its number.
func breakerNames() []string {
	return []string{engine.ForcedOpen: "open", engine.ForcedClosed: "closed"}
}

// describe returns an override as the API shows it.
func describe(set *descriptors.Set, o descriptors.Override) Override {
	shown := Override{
		ID: o.ID, Source: SourceAPI,
		Domain: o.Domain, Match: descriptors.FormatDescriptor(o.Match), Resource: o.Resource, Rule: o.Rule,
		Until: o.Until, Reason: o.Reason,
	}
	if o.Breaker == engine.NotForced {
		shown.Limit = &o.Limit
	} else {
		shown.Breaker = breakerNames()[o.Breaker]
	}
	if o.ID == "" {
		shown.Source = SourceFile
		shown.At = o.At.String()
	} else if err := set.CheckOverride(o); err != nil {
		shown.Unused = err.Error()
	}
	return shown
}

func (a *api) listOverrides(r *request) (any, error) {
	n, err := r.count(defaultListed, maxListed)
	if err != nil {
		return nil, err
	}
	stale := !a.Changes.InSync() || a.Changes.Refresh(r.Context()) != nil
	set := a.Rules.Current()
	all := set.Overrides(time.Now())
	if name := r.query.Get("domain"); name != "" {
		all = slices.DeleteFunc(all, func(o descriptors.Override) bool { return o.Domain != name })
		if _, err := set.FindDomain(name); err != nil && len(all) == 0 { // overrides can outlast their domain
			return nil, err
		}
	}
	fromAPI := 0
	for fromAPI < len(all) && all[fromAPI].ID != "" {
		fromAPI++
	}
	slices.Reverse(all[:fromAPI])

	response := OverridesResponse{Overrides: []Override{}, Total: len(all), Stale: stale}
	for _, o := range all[:min(len(all), n)] {
		response.Overrides = append(response.Overrides, describe(set, o))
	}
	return response, nil
}

func (a *api) setOverride(r *request) (any, error) {
	body, err := decodeBody[OverrideRequest](r)
	if err != nil {
		return nil, err
	}
	override, err := body.parse(time.Now())
	if err != nil {
		return nil, err
	}
	before := a.Rules.Current()
	o := ruleOverride(override)
	if err := before.CheckOverride(o); err != nil {
		return nil, err
	}
	if err := a.Changes.Set(r.Context(), override); err != nil {
		return nil, err
	}
	return a.finishChange(r, "override set", o, overrideNotes(before, o)), nil
}

// overrideNotes says what may surprise whoever adds an override to a set.
func overrideNotes(set *descriptors.Set, o descriptors.Override) (notes []string) {
	now := time.Now()
	for _, earlier := range set.Overrides(now) {
		if earlier.ID == o.ID {
			notes = append(notes, "it replaces an earlier override: "+earlier.Effect())
		}
	}
	if !o.Blocks() && set.BlocksTargetOf(now, o) {
		notes = append(notes, staysBlocked)
	}
	if err := o.CheckWildcards(); err != nil {
		notes = append(notes, err.Error())
	}
	return notes
}

func (a *api) endOverride(r *request) (any, error) {
	ended, err := a.Changes.End(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return a.finishChange(r, "override ended", ruleOverride(ended), nil), nil
}

func (a *api) finishChange(r *request, event string, o descriptors.Override, notes []string) Override {
	a.Log.Info(event, "id", o.ID, "domain", o.Domain, "of", loggedTarget(o.Match, o.Resource),
		"rule", o.Rule, "effect", o.Effect(), "reason", o.Reason, "from", r.RemoteAddr)
	answer := describe(a.Rules.Current(), o)
	answer.Notes = slices.Concat(notes, a.save())
	return answer
}

// parse checks all that does not depend on the rules.
func (r *OverrideRequest) parse(now time.Time) (changes.Override, error) {
	o := changes.Override{Domain: r.Domain, Resource: r.Resource, Rule: r.Rule, Breaker: r.Breaker, Reason: r.Reason}
	span, isDuration := descriptors.ParseDuration(r.For)
	switch {
	case (r.Limit == nil) == (r.Breaker == ""):
		return o, errors.New("give either a limit or a breaker; a limit of 0 with no rule blocks")
	case !slices.Contains(breakerNames(), r.Breaker):
		return o, descriptors.Unknown("state of a breaker", r.Breaker, slices.Values(breakerNames()[1:]))
	case !isDuration || span < time.Second || span > maxDays*24*time.Hour:
		return o, fmt.Errorf("for is %.40q; write how long the override lasts, from 1s to %dd, such as 90m or 24h", r.For, maxDays)
	case len(r.Reason) > maxReasonBytes || strings.ContainsFunc(r.Reason, func(c rune) bool { return !strconv.IsPrint(c) }):
		return o, fmt.Errorf("the reason must be one line of at most %d bytes", maxReasonBytes)
	}
	o.Until = now.Add(span).UTC().Truncate(time.Millisecond)
	if r.Limit != nil {
		o.Limit = *r.Limit
	}
	if r.Match == "" {
		return o, nil
	}

	entries, err := descriptors.ParseDescriptor(r.Match)
	if err != nil {
		return o, err
	}
	// The order means nothing in a match, so it must not make another ID.
	slices.SortFunc(entries, func(a, b descriptors.Entry) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value))
	})
	o.Match = descriptors.FormatDescriptor(slices.Compact(entries))
	if len(o.Match) > maxMatchBytes {
		return o, fmt.Errorf("the match is longer than %d bytes; put this override in a rule file", maxMatchBytes)
	}
	return o, nil
}
