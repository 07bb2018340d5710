package admin

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/files"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/engine/mirror"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/adminapi"
	"github.com/ext-limiter/ext-limiter/internal/changes"
	"github.com/ext-limiter/ext-limiter/internal/decision"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
)

const shop = `
domain: shop
descriptors:
  - {key: user, rate_limit: {name: per-user, unit: year, requests_per_unit: 2}}
  - {key: job, flow: [{name: paced, limit: 10, queue: 1s}]}
  - {key: tenant, degrade: [{name: fuse, error_count: 1, open_for: 1h}]}
`

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// service is the real matcher, engine and record of activity behind an admin port.
type service struct {
	Config
	t      testing.TB
	path   string
	source *files.Source
	now    time.Time
}

func start(t testing.TB, rules string, config engine.Config) *service {
	path := filepath.Join(t.TempDir(), "shop.yaml")
	must(t, os.WriteFile(path, []byte(rules), 0o600))
	return startIn(t, path, config)
}

// startIn starts a service on a rule file, or on a directory of them.
func startIn(t testing.TB, path string, config engine.Config) *service {
	s := &service{t: t, path: path, now: time.Now()}
	log := slog.New(slog.DiscardHandler)
	s.Rules = descriptors.NewLive(log)
	var err error
	s.source, err = files.Open(s.path, s.Rules)
	must(t, err)
	s.Engine = engine.New(config)
	s.Activity = activity.New(activity.Config{Rules: s.Rules.Current, Engine: s.Engine})
	store := changes.New(changes.Config{Engine: s.Engine, Log: log, Apply: adminapi.ApplyTo(s.Rules)})
	s.API = adminapi.New(adminapi.Config{Rules: s.Rules, Engine: s.Engine, Activity: s.Activity, Changes: store, Log: log, Save: func() error { return nil }})
	return s
}

// call sends one descriptor n times, and returns how many calls were admitted. Those end with the status.
func (s *service) call(n int, domain, key, value string, status int) int {
	return s.send(n, domain, []descriptors.Entry{{Key: key, Value: value}}, status)
}

func (s *service) send(n int, domain string, entries []descriptors.Entry, status int) (admitted int) {
	request := descriptors.Request{Domain: domain, Descriptors: []descriptors.Descriptor{{Entries: entries}}}
	call := decision.Question{Request: &request, Rules: s.Rules.Current(), Now: s.now}
	var result decision.Result
	for range n {
		decision.Decider{Engine: s.Engine}.Decide(&call, &result)
		s.Activity.Record(&call, &result)
		if ticket := result.Ticket(); ticket != nil {
			s.Engine.Finish(s.now, ticket, engine.Outcome{Status: status})
		}
		if !result.Refused() {
			admitted++
		}
	}
	return admitted
}

func (s *service) request(method, target string) (int, string) {
	response := httptest.NewRecorder()
	New(s.Config).ServeHTTP(response, httptest.NewRequest(method, target, nil))
	return response.Code, response.Body.String()
}

func (s *service) page(target string) string {
	s.t.Helper()
	code, body := s.request(http.MethodGet, target)
	if code != http.StatusOK || !utf8.ValidString(body) {
		s.t.Fatalf("%s: %d %q", target, code, body)
	}
	return body
}

func TestRequests(t *testing.T) {
	s := start(t, shop, engine.Config{})
	for _, c := range []struct {
		method, target string
		code           int
		body           string
	}{
		{"GET", "/explain?domain=shop&descriptor=user=ann&descriptor=job=a", 200, "paced"},
		{"GET", "/explain?domain=shopp&descriptor=user=ann", 200, "shopp"},
		{"GET", "/explain?domain=shop", 400, "give a domain and a descriptor"},
		{"GET", "/explain?domain=shop&descriptor=oops", 400, "oops"},
		{"GET", "/explain?domain=shop" + strings.Repeat("&descriptor=a=b", maxDescriptors+1), 400, "at most 64"},
		{"GET", "/explain?domain=" + strings.Repeat("x", maxQuery), 414, "longer than"},
		{"GET", "/?live", 200, `aria-checked="true"`},
		{"GET", "/debug/pprof/goroutine?debug=1", 200, "goroutine profile"},
		{"GET", "/debug/pprof/cmdline", 404, ""},
		{"POST", "/", 405, ""},
	} {
		if code, body := s.request(c.method, c.target); code != c.code || !strings.Contains(body, c.body) {
			t.Errorf("%s %.80s: %d %s", c.method, c.target, code, body)
		}
	}
}

func TestFailedReloadShows(t *testing.T) {
	s := start(t, shop, engine.Config{})
	must(t, os.WriteFile(s.path, []byte(strings.Replace(shop, "unit: year", "unit: <aeon>", 1)), 0o600))
	s.source.Reload()
	contains(t, s.page("/"), "Failed", "shop.yaml:4:", "&lt;aeon&gt;", "per-user")
}

func TestRedisStateShows(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	redis := redistest.Start(t, "--requirepass", "hunter2")
	store, err := mirror.Open("redis://:hunter2@"+redis.Addr, "test", log)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	s := start(t, shop, engine.Config{Store: store, Log: log})
	s.Redis = store.String()
	t.Cleanup(s.Engine.Start())

	await := func(text string) {
		t.Helper()
		for deadline := time.Now().Add(10 * time.Second); !strings.Contains(s.page("/"), text); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the page never says %q", text)
			}
		}
		if page := s.page("/"); !strings.Contains(page, redis.Addr) || strings.Contains(page, "hunter2") {
			t.Errorf("want the address without the password:\n%s", page)
		}
	}
	await("1 replica ")
	s.call(1, "shop", "user", "ann", 0)
	lacks(t, s.page("/?filter=ann"), "Redis did not answer.")
	redis.Kill()
	await("Redis is down.")
	contains(t, s.page("/?filter=ann"), "Redis did not answer.")
	contains(t, s.section("callers", "ann"), "1 of 2")
}

func TestOverridesThatCannotBeReadAreNotShownAsNone(t *testing.T) {
	const warning = "Overrides may be missing"
	s := start(t, shop, engine.Config{})
	lacks(t, s.section("overrides", ""), warning)

	log := slog.New(slog.DiscardHandler)
	redis, err := mirror.Open("unix://"+filepath.Join(t.TempDir(), "absent"), "ext-limiter", log)
	must(t, err)
	defer redis.Close()
	store := changes.New(changes.Config{Redis: redis, Engine: s.Engine, Log: log, Apply: adminapi.ApplyTo(s.Rules)})
	s.API = adminapi.New(adminapi.Config{Rules: s.Rules, Engine: s.Engine, Activity: s.Activity, Changes: store, Log: log})
	contains(t, s.section("overrides", ""), warning)
	lacks(t, s.section("overrides", ""), "None.")
}

func TestLostCountsShow(t *testing.T) {
	render := func(stats engine.Stats) string {
		s := start(t, shop, engine.Config{})
		var html strings.Builder
		must(t, parsePage().Execute(&html, &page{Config: s.Config, Set: s.Rules.Current(), Stats: stats}))
		return html.String()
	}
	if html := render(engine.Stats{Shared: true, StoreUp: true}); strings.Contains(html, "<aside") || strings.Contains(html, "unreported") {
		t.Errorf("a healthy replica has a warning:\n%s", html)
	}
	contains(t, render(engine.Stats{Shared: true, Bytes: 2_500_000, Evictions: 11, Unreported: 12, DroppedReports: 13, StoreLosses: 2, Restored: 14}),
		"2.5 MB", "this replica started: 11.", "12 unreported", "spending of 12 keys", "their limit: 13.", "2 times", "put back: 14.")
}

// manyRules returns a file with a rule for each of the keys k0, k1 and so on.
func manyRules(n, limit int) string {
	var rules strings.Builder
	rules.WriteString("domain: shop\ndescriptors:\n")
	for i := range n {
		fmt.Fprintf(&rules, "  - {key: k%d, rate_limit: {unit: year, requests_per_unit: %d}}\n", i, limit)
	}
	return rules.String()
}

// flooded returns a service in which each of n rules has refused, and as many descriptors matched nothing.
func flooded(t testing.TB, n int) *service {
	s := start(t, manyRules(n, 1), engine.Config{})
	for i := range n {
		value := fmt.Sprint(i, strings.Repeat("<", 200))
		s.call(2, "shop", fmt.Sprint("k", i), value, 0)
		s.call(1, "shop", "stray", value, 0)
		s.call(1, value, "k", "v", 0)
	}
	return s
}

func TestPageIsBounded(t *testing.T) {
	s := flooded(t, 3000)
	page := s.page("/")
	if rows := strings.Count(page, `<th scope="row">`); rows != maxRules || len(page) > 100<<10 {
		t.Errorf("the page has %d rules in %d bytes", rows, len(page))
	}
	contains(t, page, "all rules past the cap", "and 2951 more")
	contains(t, s.page("/?filter=k1999"), "<code>k1999</code>")
}

func BenchmarkPageOf100000Rules(b *testing.B) {
	s := flooded(b, 100_000)
	for b.Loop() {
		b.ReportMetric(float64(len(s.page("/"))), "bytes")
	}
}

func TestChartKeepsSmallFiguresVisible(t *testing.T) {
	history := make([]activity.Point, activity.Points)
	history[10].Refused, history[11].Refused, history[119].Refused = 1_000_000, 500_000, 1
	c := newChart(history, func(p activity.Point) uint32 { return p.Refused })
	if want := "M0 40H10V0H11V20H12V40H119V39H120V40"; c.Path() != want || c.Total != 1_500_001 || c.Peak() != 200_000 {
		t.Errorf("got %s, total %d, peak %v; want %s", c.Path(), c.Total, c.Peak(), want)
	}
}

func TestNumbers(t *testing.T) {
	for n, want := range map[float64]string{0: "0", 0.2: "0.2", 99.96: "100", 9999: "9999", 12_345: "12.3k", 999_600: "1M", 4e12: "4000.0G"} {
		if got := number(n); got != want {
			t.Errorf("number(%v) = %s, want %s", n, got, want)
		}
	}
}
