package engine

import "slices"

// A Budget is a rule's limit for one subject, for callers that spend it
// elsewhere and report afterwards, as proxies with a quota do. See [Account].
type Budget struct {
	Rule    *Rule
	Entry   int // index into Call.Entries
	Subject Key // as in [Check.Key]

	Limit int64 // for this call, in hits for each period of the rule; zero refuses everything
	Burst int64 // of a token bucket

	count rowName
	call  Call // with only this entry
}

// Count names the count that the budget is spent from. Budgets with the same count compete.
func (b *Budget) Count() Key { return b.count.key }

// A Gap is a part of a rule that no [Budget] expresses, because it needs a decision for each call.
type Gap struct {
	Rule    *Rule
	Setting string // as rule files spell it
	Partial bool   // the rule's limit still has a budget
}

// Budgets returns the limits that the call meets, and what of its rules they leave out.
// The budgets stay valid when the call's memory is reused.
func (c *Call) Budgets() (budgets []Budget, gaps []Gap) {
	j := judge{call: c}
	j.eachRule(func(r *Rule) {
		budget, gap := j.budgetOf(r)
		if gap.Setting != "" {
			gaps = append(gaps, gap)
		}
		if gap.Setting == "" || gap.Partial {
			budgets = addBudget(budgets, budget)
		}
	})
	for _, entry := range c.Entries {
		if entry.Resource == nil {
			continue
		}
		for _, reader := range entry.Resource.readers {
			gaps = append(gaps, Gap{Rule: reader, Setting: "relate"})
		}
	}
	return budgets, gaps
}

// addBudget keeps only the lowest limit of the windows that share a count.
func addBudget(budgets []Budget, budget Budget) []Budget {
	i := slices.IndexFunc(budgets, func(other Budget) bool { return other.Count() == budget.Count() })
	switch {
	case i < 0:
		return append(budgets, budget)
	case budget.Limit < budgets[i].Limit:
		budgets[i] = budget
	}
	return budgets
}

func (j *judge) budgetOf(r *Rule) (Budget, Gap) {
	entry := *j.entry
	entry.Use = Report
	entry.Overrides = slices.Clone(entry.Overrides)
	budget := Budget{Rule: r, Entry: j.entryIndex, Subject: j.limitedSubject(r)}
	budget.call = Call{Entries: []Entry{entry}, Origin: j.call.Origin, Entrance: j.call.Entrance, Priority: j.call.Priority}
	budget.count = r.row(budget.Subject)

	gap := Gap{Rule: r}
	switch control := r.Control.(type) {
	case *Window:
		budget.Limit = j.limitOf(r, control.Limit)
		budget.Limit -= j.reservedForPriority(r, budget.Limit)
		budget.count = r.saltedRow(j.countedSubject(r), r.counter.salt)
		gap.Setting, gap.Partial = control.gap(r)
	case *Pacer:
		budget.Limit = j.limitOf(r, control.Limit)
		budget.Burst = control.Burst
		gap.Setting = control.gap(r)
		gap.Partial = true
	case *Concurrency:
		budget.Limit = j.limitOf(r, control.Limit)
		gap.Setting = "concurrency"
	case *Breaker:
		if j.forced(r) != ForcedOpen {
			return budget, Gap{Rule: r, Setting: "degrade"}
		}
	}
	if budget.Limit == 0 { // whatever the kind of rule, a proxy can refuse everything
		return budget, Gap{}
	}
	return budget, gap
}

func (w *Window) gap(r *Rule) (setting string, partial bool) {
	switch {
	case r.Relate != "":
		return "relate", false
	case w.CountIf != nil:
		return "count_if", false
	case w.Lockout > 0:
		return "lockout", false
	case w.WarmUp.Over > 0:
		return "warm_up", true
	}
	return "", false
}

func (p *Pacer) gap(r *Rule) (setting string) {
	switch {
	case p.Queue > 0:
		return "queue"
	case p.WarmUp.Over > 0:
		return "warm_up"
	case r.Reserve > 0:
		return "reserve"
	}
	return ""
}
