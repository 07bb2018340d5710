package adminapi

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/changes"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

const shop = `
domain: shop
descriptors:
  - key: user
    resource: orders
    flow:
      - {name: hourly, limit: 10, per: 1h}
      - {name: daily, limit: 100, per: 24h}
  - key: path
    resource: orders
  - key: health
resources:
  orders:
    flow:
      - {name: all, limit: 1000, per: 1h}
      - {name: web, limit: 50, per: 1h, origin: web}
    degrade: [{name: errors, error_count: 5}]
overrides:
  - {match: user=vip, rule: hourly, limit: 20}
`

// service is the API of a single replica, with no network.
type service struct {
	Config
	t       testing.TB
	handler http.Handler
	log     bytes.Buffer
	saves   int
	saveErr error
}

func newService(t testing.TB) *service {
	s := &service{t: t}
	s.Log = slog.New(slog.NewTextHandler(&s.log, nil))
	s.Rules = descriptors.NewLive(s.Log)
	s.load(shop)
	s.Engine = engine.New(engine.Config{Log: s.Log})
	s.Activity = activity.New(activity.Config{Rules: s.Rules.Current, Engine: s.Engine})
	s.Changes = changes.New(changes.Config{Engine: s.Engine, Log: s.Log, Apply: ApplyTo(s.Rules)})
	s.Save = func() error {
		s.saves++
		return s.saveErr
	}
	s.handler = New(s.Config)
	return s
}

func (s *service) load(rules string) {
	s.t.Helper()
	if err := s.Rules.Apply("test", descriptors.File{Name: "rules.yaml", Text: []byte(rules)}); err != nil {
		s.t.Fatal(err)
	}
}

// call makes so many calls with one descriptor, and returns how many were admitted.
func (s *service) call(times int, descriptor string) (admitted int) {
	s.t.Helper()
	entries, err := descriptors.ParseDescriptor(descriptor)
	if err != nil {
		s.t.Fatal(err)
	}
	request := &descriptors.Request{Domain: "shop", Descriptors: []descriptors.Descriptor{{Entries: entries}}}
	for range times {
		call := &decision.Question{Request: request, Rules: s.Rules.Current(), Now: time.Now()}
		var result decision.Result
		decision.Decider{Engine: s.Engine}.Decide(call, &result)
		s.Activity.Record(call, &result)
		if !result.Refused() {
			admitted++
		}
	}
	return admitted
}

// request takes a query with any bytes.
func (*service) request(method, target, body string) *http.Request {
	request := httptest.NewRequest(method, "/", strings.NewReader(body))
	request.URL.Path, request.URL.RawQuery, _ = strings.Cut(target, "?")
	return request
}

func (s *service) send(method, target, body string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, s.request(method, target, body))
	return response
}

// ask sends a request that must succeed.
func ask[Answer any](s *service, method, target, body string) (answer Answer) {
	s.t.Helper()
	response := s.send(method, target, body)
	if err := json.Unmarshal(response.Body.Bytes(), &answer); err != nil || response.Code >= 300 {
		s.t.Fatalf("%s %s: %d %s", method, target, response.Code, response.Body)
	}
	return answer
}

// usage returns by rule the usage of a descriptor, or of the resource orders if it is empty.
func (s *service) usage(descriptor string) map[string]RuleUsage {
	s.t.Helper()
	query := "resource=orders"
	if descriptor != "" {
		query = "descriptor=" + url.QueryEscape(descriptor)
	}
	byRule := map[string]RuleUsage{}
	for _, rule := range ask[UsageResponse](s, "GET", UsagePath+"?domain=shop&"+query, "").Descriptors[0].Rules {
		byRule[rule.Rule] = rule
	}
	return byRule
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
