package admin

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/adminapi"
	"github.com/ext-limiter/ext-limiter/internal/statefile"
)

// The most rows that the page shows.
const (
	maxRules = 50
	maxRows  = 12
)

// page is what the template shows.
type page struct {
	Config
	Now     time.Time
	Query   url.Values
	Set     *descriptors.Set
	Reload  descriptors.Status
	Stats   engine.Stats
	File    statefile.Status
	Shadow  bool
	Explain explainBox

	// From the admin API.
	Callers             rows[caller]
	Top                 []topUser
	Overrides           rows[adminapi.Override]
	UnsearchedOverrides int
	StaleOverrides      bool // they could not be read from Redis
	Stale               bool // Redis did not answer
	APIErr              error

	// From this replica's record.
	WiringFaults                          rows[activity.WiringFault]
	Domains                               rows[*descriptors.Domain]
	RuleRows                              rows[ruleRow]
	Breakers                              rows[activity.Breaker]
	Refused, Unmatched, TooShort, Unknown rows[activity.Sighting]
	RefusedAnonymously                    rows[activity.Sighting] // by shared rules, where a search finds no refusal

	search        search
	knownUsers    []activity.Candidate
	ruleDirectory string
}

type explainBox struct {
	Domain, Descriptors string
	Answer              string
	Err                 error
}

// rows is the head of a list.
type rows[T any] struct {
	Shown []T
	More  int
}

func head[T any](all []T, n int) rows[T] {
	n = min(n, len(all))
	return rows[T]{all[:n], len(all) - n}
}

func (s *server) status(w http.ResponseWriter, r *http.Request) {
	var html bytes.Buffer
	if err := s.template.Execute(&html, s.newPage(r.Context(), r.URL.Query())); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = html.WriteTo(w) // an error means that the client has left
}

func (s *server) newPage(ctx context.Context, query url.Values) *page {
	now := time.Now()
	set := s.Rules.Current()
	report := s.Activity.Report(now)
	p := &page{
		Config:  s.Config,
		Now:     now,
		Query:   query,
		Set:     set,
		Reload:  s.Rules.Status(),
		Stats:   s.Engine.Stats(),
		Shadow:  report.Shadow,
		Explain: newExplainBox(set, query),
		Domains: head(set.Domains(), maxRules),

		WiringFaults: head(s.Activity.WiringFaults(now), maxRows),

		search:        newSearch(query.Get("filter")),
		knownUsers:    s.Activity.KnownUsers(now),
		ruleDirectory: commonDirectory(set),
	}
	if s.State != nil {
		p.File = s.State()
	}
	p.findSightings(report)
	p.findCallers(ctx)
	p.findRules(report.Rules)
	p.findTopUsers(ctx)
	p.findOverrides(ctx)
	return p
}

func newExplainBox(set *descriptors.Set, query url.Values) explainBox {
	box := explainBox{Domain: query.Get("domain"), Descriptors: strings.Join(query["descriptor"], "\n")}
	switch {
	case query.Has("descriptor") && set.Domain(box.Domain) == nil: // whatever the descriptors
		box.Answer = explain(set, box.Domain, nil)
	case query.Has("descriptor"):
		box.Answer, box.Err = explanation(set, query)
	case box.Domain == "" && len(set.Domains()) > 0:
		box.Domain = set.Domains()[0].Name
	}
	return box
}

func (p *page) findSightings(report activity.Report) {
	breakers := slices.DeleteFunc(report.Breakers, func(b activity.Breaker) bool { return !p.search.findsSubject(b.Subject) })
	slices.SortStableFunc(breakers, func(a, b activity.Breaker) int {
		return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Rule, b.Rule))
	})
	p.Breakers = head(breakers, maxRows)

	p.Refused = mostSeen(report.Refused, p.search.findsSubject)
	p.Unmatched = mostSeen(report.Unmatched, p.search.findsSubject)
	p.TooShort = mostSeen(report.TooShort, p.search.findsSubject)
	p.Unknown = mostSeen(report.Unknown, p.search.findsSubject)
	if len(p.Refused.Shown) == 0 {
		p.RefusedAnonymously = mostSeen(report.Refused, func(s activity.Subject) bool { return len(s.Entries) == 0 })
	}
}

func mostSeen(all []activity.Sighting, wanted func(activity.Subject) bool) rows[activity.Sighting] {
	found := slices.DeleteFunc(slices.Clone(all), func(s activity.Sighting) bool { return !wanted(s.Subject) })
	slices.SortStableFunc(found, func(a, b activity.Sighting) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last))
	})
	return head(found, maxRows)
}

// noteAnswer keeps what the page must say about an answer of the API.
func (p *page) noteAnswer(stale bool, err error) {
	p.Stale = p.Stale || stale
	p.APIErr = cmp.Or(p.APIErr, err)
}

// Search returns the text in the search box.
func (p *page) Search() string { return strings.ToValidUTF8(p.search.text, "\uFFFD") }
