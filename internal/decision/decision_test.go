package decision

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// What each protocol makes of a Result is tested in envoyapi.

const rules = `
domain: shop
descriptors:
  - {key: user, rate_limit: {unit: hour, requests_per_unit: 1, name: hourly}}
  - {key: job, flow: [{limit: 1, queue: 1m, name: paced}]}
  - {key: bank, degrade: [{error_count: 1, open_for: 30s, name: fuse}]}
`

// caller asks a Decider, and reuses one Result as the server does.
type caller struct {
	Decider
	question Question
	result   Result
}

func newCaller(t *testing.T, shadow bool) *caller {
	set, err := descriptors.Parse(descriptors.File{Name: "rules.yaml", Text: []byte(rules)})
	if err != nil {
		t.Fatal(err)
	}
	return &caller{
		Decider:  Decider{Engine: engine.New(engine.Config{}), Shadow: shadow},
		question: Question{Rules: set, Now: time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)},
	}
}

// ask sends one descriptor, and returns the result as text.
func (c *caller) ask(key, value string) string {
	c.question.Request = &descriptors.Request{
		Domain:      "shop",
		Descriptors: []descriptors.Descriptor{{Entries: []descriptors.Entry{{Key: key, Value: value}}}},
	}
	r := &c.result
	c.Decide(&c.question, r)
	parts := []string{fmt.Sprint(r.HTTPStatus()), r.Rule, r.Reason}
	if r.Wait > 0 {
		parts = append(parts, "wait="+r.Wait.String())
	}
	for _, status := range r.Statuses() {
		parts = append(parts, fmt.Sprint("over=", status.Over))
	}
	for _, header := range r.Headers() {
		parts = append(parts, strings.TrimPrefix(header.Name, "x-ratelimit-")+"="+string(header.Value))
	}
	if ticket := r.Ticket(); ticket != nil {
		parts = append(parts, "ticket")
		c.Engine.Finish(c.question.Now, ticket, engine.Outcome{Failed: true})
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func TestResults(t *testing.T) {
	enforcing, shadowing := newCaller(t, false), newCaller(t, true)
	for _, step := range []struct{ key, value, enforced, inShadow string }{
		{"user", "ann", "200 over=false limit=1 remaining=0 reset=3600", "200 over=false"},
		{"user", "ann", "429 hourly over_limit over=true retry-after=3600 limit=1 remaining=0 reset=3600", "200 over=true"},
		{"user", strings.Repeat("x", descriptors.MaxValueBytes+1), "429 value_too_long", "200"},
		{"bank", "a", "200 over=false ticket", "200 over=false ticket"},
		{"bank", "a", "503 fuse breaker_open over=true retry-after=30", "200 over=true"},
		{"other", "a", "200 over=false", "200 over=false"},
	} {
		if got := enforcing.ask(step.key, step.value); got != step.enforced {
			t.Errorf("%s: got %q, want %q", step.key, got, step.enforced)
		}
		if got := shadowing.ask(step.key, step.value); got != step.inShadow {
			t.Errorf("%s in shadow: got %q, want %q", step.key, got, step.inShadow)
		}
	}
}

func TestOnlyAnEnforcedRuleMakesACallWait(t *testing.T) {
	for shadow, want := range map[bool]time.Duration{false: time.Second, true: 0} {
		c := newCaller(t, shadow)
		c.ask("job", "a")
		c.ask("job", "a")
		if c.result.Refused() || c.result.Wait != want {
			t.Errorf("shadow %v: got %+v, want a wait of %v", shadow, c.result.Answer, want)
		}
	}
}

func TestRedisGetsHalfTheDeadlineUpToALimit(t *testing.T) {
	c := newCaller(t, false)
	for timeout, want := range map[time.Duration]time.Duration{
		20 * time.Millisecond: 10 * time.Millisecond, time.Minute: 250 * time.Millisecond, -time.Second: time.Nanosecond,
	} {
		c.question.Deadline = c.question.Now.Add(timeout)
		c.ask("user", "ann")
		if got := c.result.Match.Call.StoreTimeout; got != want {
			t.Errorf("timeout %v: got %v, want %v", timeout, got, want)
		}
	}
}
