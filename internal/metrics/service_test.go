package metrics

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/files"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// service is the real decision path in front of a Metrics, on a clock that stands still.
type service struct {
	*Metrics
	Config
	t    testing.TB
	path string
	now  time.Time

	source    *files.Source
	decider   decision.Decider
	rateLimit *Calls
	question  decision.Question
	result    decision.Result
}

// The caps that docs/monitoring.md states.
const (
	maxSeries   = 1000
	maxRefusing = 2000
	maxKeys     = 1024
	maxIdle     = time.Hour
)

func start(t testing.TB, rules string) *service { return startWith(t, rules, decision.Decider{}) }

func startWith(t testing.TB, rules string, decider decision.Decider) *service {
	t.Helper()
	s := &service{t: t, path: filepath.Join(t.TempDir(), "rules.yaml"), now: time.Now()}
	s.write(rules)
	s.Rules = descriptors.NewLive(slog.New(slog.DiscardHandler))
	var err error
	if s.source, err = files.Open(s.path, s.Rules); err != nil {
		t.Fatal(err)
	}
	if decider.Engine == nil {
		decider.Engine = engine.New(engine.Config{})
	}
	s.decider = decider
	s.Engine = decider.Engine
	s.Activity = activity.New(activity.Config{Rules: s.Rules.Current, Engine: s.Engine, Shadow: decider.Shadow})
	s.Metrics = New(s.Config)
	s.rateLimit = s.Calls("ratelimit")
	return s
}

func (s *service) write(rules string) {
	if err := os.WriteFile(s.path, []byte(rules), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *service) reload(rules string) {
	s.write(rules)
	s.source.Reload()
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
	for range n {
		s.send(request)
	}
}

func (s *service) send(request descriptors.Request) {
	s.question = decision.Question{Request: &request, Rules: s.Rules.Current(), Now: s.now, ReportsOutcome: true}
	s.decider.Decide(&s.question, &s.result)
	s.record()
}

func (s *service) record() {
	s.Activity.Record(&s.question, &s.result)
	s.rateLimit.Answered(s.result.Verdict, 30*time.Microsecond)
}

// finish ends the last call.
func (s *service) finish(status int) {
	outcome := engine.Outcome{Status: status}
	s.Engine.Finish(s.now, &s.result.Decision.Ticket, outcome)
	s.Outcome(outcome)
}

func (s *service) text() string {
	s.t.Helper()
	response := httptest.NewRecorder()
	s.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if response.Code != http.StatusOK {
		s.t.Fatalf("scrape: %d %s", response.Code, response.Body)
	}
	return response.Body.String()
}

// samples maps series, as Prometheus spells them, to their values.
type samples map[string]float64

func (s *service) scrape() samples {
	s.t.Helper()
	all := samples{}
	for line := range strings.Lines(s.text()) {
		if line[0] == '#' {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		if err != nil {
			s.t.Fatal(err)
		}
		all[line[:space]] = value
	}
	return all
}

// expect checks series, named without the prefix. A missing series is not a zero.
func (s *service) expect(want samples) {
	s.t.Helper()
	got := s.scrape()
	for series, value := range want {
		if v, ok := got[prefix+series]; !ok {
			s.t.Errorf("%s is missing", series)
		} else if v != value {
			s.t.Errorf("%s = %v, want %v", series, v, value)
		}
	}
}

// expectSeries checks how many series have the text in their name or labels.
func (s *service) expectSeries(text string, want int) {
	s.t.Helper()
	got := 0
	for series := range s.scrape() {
		if strings.Contains(series, text) {
			got++
		}
	}
	if got != want {
		s.t.Errorf("%d series contain %s, want %d", got, text, want)
	}
}

func of(metric, rule string) string { return metric + `{domain="shop",rule="` + rule + `"}` }

func decisions(rule, verdict string) string {
	return `decisions_total{domain="shop",rule="` + rule + `",verdict="` + verdict + `"}`
}

func breakers(rule, state string) string {
	return `breakers{domain="shop",rule="` + rule + `",state="` + state + `"}`
}

func transitions(rule, to string) string {
	return `breaker_transitions_total{domain="shop",rule="` + rule + `",to="` + to + `"}`
}
