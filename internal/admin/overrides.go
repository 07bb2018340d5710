package admin

import (
	"context"
	"slices"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/adminapi"
)

// findOverrides searches as many overrides as the API lists by default.
func (p *page) findOverrides(ctx context.Context) {
	list, err := ask[adminapi.OverridesResponse](ctx, p.API, adminapi.OverridesPath, nil)
	p.noteAnswer(false, err)
	p.StaleOverrides = list.Stale
	p.UnsearchedOverrides = list.Total - len(list.Overrides)
	p.Overrides = head(slices.DeleteFunc(list.Overrides, func(o adminapi.Override) bool {
		entries, _ := descriptors.ParseDescriptor(o.Match) // that of a resource has none
		return !p.search.finds(o.Domain, o.Resource, o.Rule, o.Reason) && !p.search.findsEntries(entries)
	}), maxRows)
}

// effect says what an override does.
func effect(o adminapi.Override) string {
	switch {
	case o.Limit == nil:
		return "held " + o.Breaker
	case *o.Limit == 0 && o.Rule == "":
		return "blocked"
	}
	return "limit " + exact(*o.Limit)
}
