package activity

import (
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// The totals are tested where users see them, in package metrics.

const shop = `
domain: shop
descriptors:
  - {key: user, rate_limit: {name: user, unit: day, requests_per_unit: 10}}
  - {key: plan, detailed_metric: true, rate_limit: {name: plan, unit: day, requests_per_unit: 1}}
  - {key: tenant, degrade: [{name: fuse, error_count: 1, open_for: 10s}]}
`

// service is the real decision path in front of a Recorder, on a clock that stands still.
type service struct {
	*Recorder
	t   testing.TB
	now time.Time
}

func start(t testing.TB, rules string) *service {
	t.Helper()
	set, err := descriptors.Parse(descriptors.File{Name: "rules.yaml", Text: []byte(rules)})
	if err != nil {
		t.Fatal(err)
	}
	config := Config{Rules: func() *descriptors.Set { return set }, Engine: engine.New(engine.Config{})}
	return &service{Recorder: New(config), t: t, now: time.Now()}
}

// call sends descriptors written as "k=v,k=v" to the domain shop, n times.
func (s *service) call(n int, texts ...string) {
	request := descriptors.Request{Domain: "shop"}
	for _, text := range texts {
		entries, err := descriptors.ParseDescriptor(text)
		if err != nil {
			s.t.Fatal(err)
		}
		request.Descriptors = append(request.Descriptors, descriptors.Descriptor{Entries: entries})
	}
	call := decision.Question{Request: &request, Rules: s.config.Rules(), Now: s.now}
	var result decision.Result
	for range n {
		decision.Decider{Engine: s.config.Engine}.Decide(&call, &result)
		s.Record(&call, &result)
	}
}
