package ratelimitstats

import (
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/decision"
	"github.com/ext-limiter/ext-limiter/internal/proctest"
)

const rules = `
domain: d
descriptors:
  - {key: user, rate_limit: {unit: day, requests_per_unit: 10}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: day, requests_per_unit: 1}}
  - {key: shown, detailed_metric: true, rate_limit: {unit: day, requests_per_unit: 100}}
  - key: a
    value: 'x,y'
    descriptors:
      - key: net
        value: invert:10.0.0.0/8
        descriptors:
          - {key: k, value: "1", rate_limit: {unit: day, requests_per_unit: 100}}
          - {key: k, value: "2", rate_limit: {unit: day, requests_per_unit: 100}}
`

// newStats returns figures, and a way to make a call that they count.
func newStats(t *testing.T) (_ *Stats, call func(hits uint32, texts ...string)) {
	live := descriptors.NewLive(slog.New(slog.DiscardHandler))
	if err := live.Apply("files", descriptors.File{Name: "r.yaml", Text: []byte(rules)}); err != nil {
		t.Fatal(err)
	}
	decider := decision.Decider{Engine: engine.New(engine.Config{})}
	hits := activity.NewHits(0.8)
	recorder := activity.New(activity.Config{Rules: live.Current, Engine: decider.Engine, Hits: hits})
	now := time.Now()
	return New(Config{Rules: live, Hits: hits, CallsWithoutRedis: recorder.CallsWithoutStore}), func(hits uint32, texts ...string) {
		question := decision.Question{Now: now, Rules: live.Current(), Request: &descriptors.Request{Domain: "d", Hits: hits}}
		for _, text := range texts {
			entries, err := descriptors.ParseDescriptor(text)
			if err != nil {
				t.Fatal(err)
			}
			question.Request.Descriptors = append(question.Request.Descriptors, descriptors.Descriptor{Entries: entries})
		}
		var result decision.Result
		decider.Decide(&question, &result)
		recorder.Record(&question, &result)
	}
}

func TestRuleMetricsCountHitsByEntry(t *testing.T) {
	stats, call := newStats(t)
	call(7, "user=alice")
	call(2, "user=alice")
	call(4, "user=alice", "shown=bob")
	call(1, "trial=t")
	call(1, "trial=t")
	call(1, "shown=192.0.2.1")
	call(1, `shown="bad\xff\n|"`)
	call(1, `a="x,y",net=invert:10.0.0.0/8,k=1`)
	call(2, `a="x,y",net=invert:10.0.0.0/8,k=2`)

	registry := prometheus.NewRegistry()
	registry.MustRegister(stats)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), prefix)
			for _, label := range metric.GetLabel() {
				name += " " + label.GetName() + "=" + label.GetValue()
			}
			got[name] = metric.GetCounter().GetValue()
		}
	}
	for name, want := range map[string]float64{
		"rate_limit_total_hits domain=d key1=user":                               13,
		"rate_limit_within_limit domain=d key1=user":                             9,
		"rate_limit_near_limit domain=d key1=user":                               1,
		"rate_limit_over_limit domain=d key1=user":                               4,
		"rate_limit_within_limit domain=d key1=shown_bob":                        4,
		"rate_limit_within_limit domain=d key1=shown_bad\uFFFD__":                1,
		"rate_limit_within_limit domain=d key1=shown_192_0_2_1":                  1,
		"rate_limit_over_limit domain=d key1=trial":                              1,
		"rate_limit_shadow_mode domain=d key1=trial":                             1,
		"rate_limit_total_hits domain=d key1=a_x,y key2=net_invert_10_0_0_0/8":   3,
		"rate_limit_within_limit domain=d key1=a_x,y key2=net_invert_10_0_0_0/8": 3,
		"config_load_success":                                                    1,
	} {
		if got[name] != want {
			t.Errorf("%s is %v, want %v", name, got[name], want)
		}
	}
}

func TestStatsdGetsWhatItMissedOnceItAnswers(t *testing.T) {
	stats, call := newStats(t)
	addr := proctest.FreeAddr(t).String()
	server, err := ParseStatsd("tcp://" + addr + "?env=a.b")
	if err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	s := &sender{server: server, stats: stats, log: slog.New(slog.NewTextHandler(&log, nil)), sent: map[string]uint64{}}
	call(2, "user=alice")
	s.flush()
	s.flush()
	if n := strings.Count(log.String(), "cannot send to statsd"); n != 1 {
		t.Errorf("the outage is logged %d times", n)
	}

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, step := range []struct {
		hits uint32
		want string
	}{{3, "5"}, {1, "1"}} {
		call(step.hits, "user=alice")
		s.flush()
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(conn)
		conn.Close()
		if line := "ratelimit.service.rate_limit.d.user.total_hits.__env=a_b:" + step.want + "|c\n"; !strings.Contains(string(text), line) {
			t.Errorf("%q is not in\n%s", line, text)
		}
	}
}

func TestDogStatsDGetsTagsInPacketsOfWholeLines(t *testing.T) {
	server, err := ParseStatsd("dogstatsd://host:1?env=prod")
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("n", maxPacket/2)
	var got []string
	for _, p := range packetsOf([]line{{text: server.format(long+"a", "1|c")}, {text: server.format(long+"b", "2|c")}}) {
		got = append(got, strings.TrimPrefix(string(p.text), long))
	}
	if want := []string{"a:1|c|#env:prod\n", "b:2|c|#env:prod\n"}; !slices.Equal(got, want) || server.network != "udp" {
		t.Errorf("got %q over %s, want %q over udp", got, server.network, want)
	}
}

func TestStatsdGetsResponseTimesAndSamplesMany(t *testing.T) {
	stats, _ := newStats(t)
	s := &sender{stats: stats}
	observe := func(calls int, seconds float64) {
		for range calls {
			stats.Observe(seconds)
		}
	}
	wantLines := func(want map[string]int) {
		t.Helper()
		got := map[string]int{}
		for _, line := range s.timeLines() {
			got[strings.TrimPrefix(line.text, "ratelimit_server.ShouldRateLimit.response_time:")]++
			line.markSent()
		}
		if !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}

	observe(2, 0.0009)
	observe(1, 0.0125)
	observe(1, 60)
	wantLines(map[string]int{"0|ms\n": 2, "12|ms\n": 1, "2000|ms\n": 1})

	observe(4000, 0.0015)
	observe(9, 0.0305)
	wantLines(map[string]int{"1|ms|@0.25\n": 1000, "30|ms|@0.25\n": 2})
	wantLines(map[string]int{"30|ms\n": 1})
	wantLines(nil)
}

func TestMapperFiles(t *testing.T) {
	const times = "{match: t, name: ratelimit_service_response_time_seconds, labels: {grpc_method: $1}"
	mapper, err := ReadMapper([]byte("mappings: [" + times + "}, {match: own, name: mine}, {match: deep, name: ratelimit_service_total_requests, labels: {key3: $3}}]"))
	if err != nil || !mapper.Milliseconds || !slices.Equal(mapper.Unsupported, []string{"own", "deep"}) {
		t.Errorf("got %+v, %v", mapper, err)
	}
	mapper, err = ReadMapper([]byte("mappings: [" + times + ", scale: 0.001}]"))
	if err != nil || mapper.Milliseconds {
		t.Errorf("with a scale, got %+v, %v", mapper, err)
	}
}
