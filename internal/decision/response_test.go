package decision

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

const rulesToShow = `
descriptors:
  - key: user
    flow:
      - {limit: 1, per: 1m, buckets: 1, name: burst}
      - {limit: 100, per: 1h, buckets: 1}
      - {limit: 0, name: trial, shadow: true}
      - {concurrency: 5, name: slots}
  - {key: plan, rate_limit: {unit: month, requests_per_unit: 9, name: "a \"b\" \\ é"}}
  - {key: fast, flow: [{limit: 1000000000000000, per: 500ms, buckets: 1}]}
  - {key: bank, degrade: [{error_count: 1, open_for: 30s}]}
system:
  flow: [{limit: 1000, name: everyone}]
`

func callerWithResponse(t *testing.T, response string, shadow bool) *caller {
	text := "domain: shop\nresponse: " + response + rulesToShow
	set, err := descriptors.Parse(descriptors.File{Name: "rules.yaml", Text: []byte(text)})
	if err != nil {
		t.Fatal(err)
	}
	c := newCaller(t, shadow)
	c.question.Rules = set
	return c
}

func (c *caller) headerLines() string {
	var lines []string
	for _, header := range c.result.Headers() {
		lines = append(lines, header.Name+": "+string(header.Value))
	}
	return strings.Join(lines, "\n")
}

func TestIETFHeadersListEveryEnforcedRate(t *testing.T) {
	c := callerWithResponse(t, "{headers: ietf}", false)
	for _, step := range []struct{ key, want string }{
		{"user", `ratelimit-policy: "burst";q=1;w=60, "100-per-3600s";q=100;w=3600
ratelimit: "burst";r=0;t=60, "100-per-3600s";r=99;t=3600`},
		{"user", `retry-after: 60
ratelimit-policy: "burst";q=1;w=60, "100-per-3600s";q=100;w=3600
ratelimit: "burst";r=0;t=60, "100-per-3600s";r=99;t=3600`},
		{"plan", `ratelimit-policy: "a \"b\" \\ %C3%A9";q=9;w=2592000
ratelimit: "a \"b\" \\ %C3%A9";r=8;t=2556000`},
		{"fast", `ratelimit-policy: "1000000000000000-per-0.5s";q=999999999999999
ratelimit: "1000000000000000-per-0.5s";r=999999999999999;t=1`},
		{"bank", ""},
	} {
		c.ask(step.key, "ann")
		if got := c.headerLines(); got != step.want {
			t.Errorf("%s: got\n%s\nwant\n%s", step.key, got, step.want)
		}
	}
}

func TestARuleThatTwoDescriptorsMeetIsListedOnceWithItsLeastRoom(t *testing.T) {
	c := callerWithResponse(t, "{headers: ietf}", false)
	c.ask("plan", "busy")
	idle := descriptors.Descriptor{Entries: []descriptors.Entry{{Key: "plan", Value: "idle"}}}
	c.question.Request.Descriptors = append([]descriptors.Descriptor{idle}, c.question.Request.Descriptors...)
	c.Decide(&c.question, &c.result)
	if got := c.headerLines(); strings.Count(got, ";r=") != 1 || !strings.Contains(got, ";r=7;") {
		t.Errorf("got\n%s\nwant one item, with 7 left", got)
	}
}

func TestClientsHearOfNoRateWithoutHeadersOrInShadowMode(t *testing.T) {
	for want, c := range map[string]*caller{
		"retry-after: 60": callerWithResponse(t, "{headers: none}", false),
		"":                callerWithResponse(t, "{headers: ietf, body: json}", true),
	} {
		c.ask("user", "ann")
		c.ask("user", "ann")
		if got := c.headerLines() + string(c.result.Body()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyARefusalHasABody(t *testing.T) {
	c := callerWithResponse(t, "{headers: none, body: json}", false)
	for key, want := range map[string]string{
		"user": flowProblem + `,"reason":"over_limit","violated-policies":["burst"],"retry_after":60}` + "\n",
		"bank": degradeProblem + `,"reason":"breaker_open","violated-policies":[],"retry_after":30}` + "\n",
	} {
		c.ask(key, "ann")
		if got := c.headerLines() + string(c.result.Body()); got != "" {
			t.Errorf("%s was admitted with %q", key, got)
		}
		c.ask(key, "ann")
		body := c.result.Body()
		if string(body) != want || !json.Valid(body) || !strings.Contains(c.headerLines(), "content-type: application/problem+json") {
			t.Errorf("%s: got\n%s\n%swant\n%s", key, c.headerLines(), body, want)
		}
	}
}

func TestShadowRuleNamesWhatWouldHaveRefused(t *testing.T) {
	for shadow, want := range map[bool]string{false: "trial trial ", true: "trial burst "} {
		c := callerWithResponse(t, "{}", shadow)
		var got []string
		for _, key := range []string{"user", "user", "plan"} {
			c.ask(key, "ann")
			got = append(got, c.result.ShadowRule())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("shadow mode %v: got %q, want %q", shadow, got, want)
		}
	}
}

func TestHeadersAndBodyDoNotAllocate(t *testing.T) {
	c := callerWithResponse(t, "{headers: ietf, body: json}", false)
	c.ask("user", "ann")
	c.ask("user", "ann")
	allocations := testing.AllocsPerRun(10, func() {
		c.result.Headers()
		c.result.Body()
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestABlockedCallerHearsOfNoPolicyAndNoReset(t *testing.T) {
	const block = "\noverrides: [{match: user=eve, limit: 0}]"
	for _, style := range []string{"ietf", "x-ratelimit"} {
		c := callerWithResponse(t, "{body: json, headers: "+style+"}"+block, false)
		c.ask("user", "eve")
		want := "content-type: application/problem+json" + flowProblem + `,"reason":"over_limit","violated-policies":[]}` + "\n"
		if got := c.headerLines() + string(c.result.Body()); got != want {
			t.Errorf("%s: got\n%swant\n%s", style, got, want)
		}
		if status := c.result.Statuses()[0]; status != (Status{Over: true}) {
			t.Errorf("%s: the status is %+v", style, status)
		}
	}
}
