package adminapi

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/changes"
)

// maxResetKeys bounds the announcement of a reset. A rule has up to seven.
const maxResetKeys = 256

func (a *api) reset(r *request) (any, error) {
	body, err := decodeBody[ResetRequest](r)
	if err != nil {
		return nil, err
	}
	set := a.Rules.Current()
	domain, err := set.FindDomain(body.Domain)
	if err != nil {
		return nil, err
	}
	var texts []string
	if body.Descriptor != "" {
		texts = []string{body.Descriptor}
	}
	subjects, err := findSubjects(set, domain, texts, body.Resource)
	if err != nil {
		return nil, err
	}
	subject := subjects[0]

	// Reading also shows whether the shards that have these counts are up.
	readings, stale := a.read(subjects)
	cleared, err := readingsToReset(domain, &body, readings[0])
	if err != nil {
		return nil, err
	}
	keys := stateKeys(subject, cleared)
	switch {
	case len(keys) > maxResetKeys:
		return nil, errors.New("these are too many rules for one reset; name one rule at a time")
	case stale:
		return nil, changes.ErrUnavailable
	}
	if err := a.Changes.Reset(r.Context(), keys); err != nil {
		return nil, err
	}

	var response ResetResponse
	for _, reading := range cleared {
		response.Rules = append(response.Rules, reading.Rule.Label)
		response.Before = append(response.Before, ruleUsage(domain, reading))
	}
	target := loggedTarget(subject.entries, subject.resource)
	a.Log.Info("counts reset", "domain", domain.Name, "of", target, "rules", response.Rules, "from", r.RemoteAddr)
	response.Notes = append(resetNotes(cleared, readings[0]), a.save()...)
	if _, stale := a.read(subjects); stale {
		return nil, changes.ErrUnconfirmed
	}
	return response, nil
}

// resetNotes says if a reset found nothing, and which overrides hold in spite of it.
func resetNotes(cleared, all []reading) (notes []string) {
	if !slices.ContainsFunc(cleared, reading.isInUse) {
		notes = append(notes, "there was no count, lockout or open breaker to clear; if you expected one, check the spelling")
	}
	if slices.ContainsFunc(all, reading.isBlock) {
		notes = append(notes, staysBlocked)
	}
	for _, r := range all {
		if r.Rule.IsBreaker() && r.isOverridden() {
			notes = append(notes, fmt.Sprintf("an override still holds the breaker %q %s; see ext-limiter override list", r.Rule.Label, r.Breaker))
		}
	}
	return notes
}

// readingsToReset returns at least one. Giving one caller a quota back must not give
// everybody one, so a descriptor resets a count that is everybody's only by the rule's name.
func readingsToReset(domain *descriptors.Domain, body *ResetRequest, readings []reading) ([]reading, error) {
	readings = slices.DeleteFunc(slices.Clone(readings), func(r reading) bool { return r.isBlock() || r.Rule.Relate != "" })
	var chosen []reading
	var labels []string
	for _, r := range readings {
		labels = append(labels, r.Rule.Label)
		isOwn := body.Resource != "" || !r.isEverybodys()
		if body.Rule == "" && isOwn || (descriptors.Rule{Rule: r.Rule}).IsCalled(body.Rule) {
			chosen = append(chosen, r)
		}
	}
	switch {
	case len(chosen) > 0:
		return chosen, nil
	case len(readings) == 0:
		return nil, errors.New("there is nothing to reset: it meets no rule that keeps a count")
	case body.Rule != "":
		return nil, fmt.Errorf("among the rules that it meets: %w", descriptors.Unknown("rule", body.Rule, slices.Values(labels)))
	}
	return nil, fmt.Errorf("the descriptor has no count of its own; to reset everybody's, give the resource %q or the rule %q",
		domain.ResourceOf(readings[0].Rule), labels[0])
}

func stateKeys(s subject, cleared []reading) []engine.StateKey {
	isCleared := func(rule *engine.Rule) bool {
		return slices.ContainsFunc(cleared, func(r reading) bool { return r.Rule == rule })
	}
	var keys []engine.StateKey
	for _, call := range s.calls {
		for _, key := range engine.StateKeys(call, isCleared) {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
