package simulate_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/simulate"
)

const request = `"request": {"domain": "test", "descriptors": [{"entries": [{"key": "api", "value": "x"}]}]}`

// at returns a line with more fields, at some seconds past the hour.
func at(seconds, more string) string {
	return `{"at": "2027-01-02T10:00:` + seconds + `Z", ` + request + more + "}\n"
}

func TestAnswersAndSummary(t *testing.T) {
	rules := load(t, `descriptors:
  - key: api
    flow: [{limit: 2500, queue: 500us, name: pace}, {limit: 1, name: trial, shadow: true}]
    degrade: [{error_count: 1, errors: [429], name: busy}]
  - {key: idle, flow: [{limit: 1, name: unused}]}`)
	in := "\ufeff" + at("00", "") + "\r\n" + at("00", `, "status": 429, "latency_ms": 999.6`) + at("00", "") + at("01", "") +
		strings.Replace(at("02", ""), "api", "apl", 1) + strings.TrimSpace(strings.Replace(at("02", ""), "test", "tset", 1))

	var out strings.Builder
	summary, err := simulate.Run(rules, 0, strings.NewReader(in), &out)
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"verdict":"pass","wait_ms":0,"rule":""}
{"verdict":"pass","wait_ms":0.4,"rule":"pace","shadow":"trial"}
{"verdict":"flow","wait_ms":0,"rule":"pace","reason":"queue_full","shadow":"trial"}
{"verdict":"degrade","wait_ms":0,"rule":"busy","reason":"breaker_open"}
{"verdict":"pass","wait_ms":0,"rule":""}
{"verdict":"pass","wait_ms":0,"rule":""}
DOMAIN  RULE            PASSED  REFUSED  WAITED  LONGEST WAIT
test    pace            2       1        1       400µs
test    trial (shadow)  1       2        0       0s
test    busy            2       1        0       0s
test    unused          0       0        0       0s

calls: 6 (pass 4, flow 1, degrade 1)
calls to a domain that has no rules: 1
descriptors that matched no entry (ext-limiter explain says why): 1
`
	if got := out.String() + summary.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestSpentQuotaCountsAsPassedWhileAnotherHasRoom(t *testing.T) {
	rules := load(t, `descriptors:
  - {key: api, quota_mode: true, rate_limit: {name: small, unit: day, requests_per_unit: 1}}
  - {key: spare, quota_mode: true, rate_limit: {name: large, unit: day, requests_per_unit: 3}}`)
	line := strings.Replace(at("00", ""), "]}]", `]}, {"entries": [{"key": "spare", "value": "x"}]}]`, 1)
	summary, err := simulate.Run(rules, 0, strings.NewReader(strings.Repeat(line, 4)), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	const want = `DOMAIN  RULE   PASSED  REFUSED  WAITED  LONGEST WAIT
test    small  3       1        0       0s
test    large  3       1        0       0s

calls: 4 (pass 3, flow 1, degrade 0)
`
	if got := summary.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAReportIsNoPassOfItsRule(t *testing.T) {
	rules := load(t, apiRules("flow: [{limit: 9, name: budget}]"))
	report := strings.Replace(at("00", ""), `"x"}`, `"x"}, {"key": "limiter.report", "value": "true"}`, 1)
	summary, err := simulate.Run(rules, 0, strings.NewReader(at("00", "")+report), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if want := "budget  1       0"; !strings.Contains(summary.String(), want) {
		t.Errorf("want %q in\n%s", want, summary)
	}
}

func TestOversizeRequestIsRefusedAsByTheServer(t *testing.T) {
	play(t, []timeline{{name: "descriptors", api: "flow: [{limit: 1000}]", steps: []step{
		{to: strings.Repeat("api=x ", 300), want: "flow"},
	}}})
}

func badLines() map[string]string {
	return map[string]string{
		"GET /":                                      "invalid character",
		`{"at": "2027-01-02T10:00:05Z"`:              "unexpected EOF",
		`{"at": "2027-01-02T10:00:05Z"}`:             "there is no request",
		`{` + request + `}`:                          `at is ""; write a time such as`,
		`{"at": 1800000000}`:                         "at cannot be a number",
		`{"at": "9999-01-01T00:00:00Z"}`:             "in the years",
		at("04.5", ""):                               "500ms before the line above",
		at("05", `, "latency": 20`):                  `unknown field "latency"`,
		at("05", `, "latency_ms": -1`):               "latency_ms is -1",
		at("05", `, "latency_ms": 1e300`):            "latency_ms is 1e+300",
		at("05", `, "status": 99`):                   "status is 99",
		at("05", `, "status": 200.5`):                "status is 200.5",
		at("05", `, "latency_ms": "n/a"`):            "latency_ms cannot be a string",
		"[":                                          "jq -c '.[]'",
		"{":                                          "jq -c .",
		"[2027-01-02 10:00:00.000][1][info]":         "grep",
		at("05", `} {`):                              "one call a line",
		strings.Replace(at("05", ""), "test", "", 1): "request: ",
	}
}

func TestBadLineIsNamed(t *testing.T) {
	rules := load(t, apiRules("flow: [{limit: 1}]"))
	lines := badLines()
	lines[strings.Repeat(" ", 5<<20)] = "longer than 4 MiB"
	for line, want := range lines {
		var out strings.Builder
		_, err := simulate.Run(rules, 0, strings.NewReader(at("05", "")+"\n"+line+"\n"+at("06", "")), &out)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "line 3: ") || !strings.Contains(got, want) {
			t.Errorf("%.80s: got %v; want line 3 and %q", line, err, want)
		}
		if strings.Count(out.String(), "\n") != 1 {
			t.Errorf("%.80s: got %q; want only the first line's answer", line, out.String())
		}
	}
}

func TestAnswerComesBeforeTheNextLine(t *testing.T) {
	rules := load(t, apiRules("flow: [{limit: 1}]"))
	in, calls := io.Pipe()
	answers, out := io.Pipe()
	defer calls.Close()
	go func() {
		_, err := simulate.Run(rules, 0, in, out)
		out.CloseWithError(err)
	}()
	lines := bufio.NewScanner(answers)
	for _, want := range []string{"pass", "flow"} {
		fmt.Fprint(calls, at("00", ""))
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			t.Fatalf("got %q, %v; want %s", lines.Text(), lines.Err(), want)
		}
	}
}

const mixedRules = `flow: [{limit: 100}, {limit: 50, queue: 100ms, warm_up: 2s}, {concurrency: 5}], degrade: [{error_ratio: 0.5}]`

// Any input gets an answer for each call, or an error that names a line.
func FuzzRun(f *testing.F) {
	for line := range badLines() {
		f.Add(at("05", `, "failed": true, "latency_ms": 20`) + line)
	}
	f.Add(step{hits: 7, to: priority + " limiter.report=true", with: `"hitsAddend":"18446744073709551615"`}.line(0))
	f.Add(step{with: `"limit":{"requestsPerUnit":1,"unit":"YEAR"}`}.line(0))
	rules := load(f, apiRules(mixedRules))
	f.Fuzz(func(t *testing.T, in string) {
		var out bytes.Buffer
		if _, err := simulate.Run(rules, 1000, strings.NewReader(in), &out); err != nil {
			if !strings.HasPrefix(err.Error(), "line ") {
				t.Fatal(err)
			}
			return
		}
		calls := 0
		for line := range strings.Lines(in) {
			if strings.Contains(line, "{") {
				calls++
			}
		}
		if answers := bytes.Count(out.Bytes(), []byte("\n")); answers != calls {
			t.Fatalf("%d answers to %d calls", answers, calls)
		}
	})
}

// BenchmarkMillionLines also reports the live heap after a tenth of the lines
// and at their end. Each line is a new subject, so expired keys have to go.
func BenchmarkMillionLines(b *testing.B) {
	const lines = 1_000_000
	rules := load(b, apiRules(mixedRules))
	traffic := step{every: time.Millisecond, to: "api=%d", takes: 20 * time.Millisecond}
	for b.Loop() {
		in, calls := io.Pipe()
		go func() {
			defer calls.Close()
			buffered := bufio.NewWriter(calls)
			defer buffered.Flush()
			for i := 1; i <= lines; i++ {
				fmt.Fprint(buffered, traffic.line(i))
				if i == lines/10 || i == lines {
					var memory runtime.MemStats
					runtime.GC()
					runtime.ReadMemStats(&memory)
					b.ReportMetric(float64(memory.HeapAlloc)/1e6, fmt.Sprintf("live-MB@%d", i))
				}
			}
		}()
		if _, err := simulate.Run(rules, 0, in, io.Discard); err != nil {
			b.Fatal(err)
		}
	}
}
