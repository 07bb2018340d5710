package simulate_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ext-limiter/ext-limiter/internal/simulate"
)

// tests/recipes replays a log that a real Envoy has just written.

// logged returns a line for a request that began so long after 10:00. A later field of more replaces an earlier one.
func logged(start time.Duration, more string) string {
	at := time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC).Add(start).Format(time.RFC3339Nano)
	return `{"start_time": "` + at + `", "method": "GET", "path": "/", "response_code": 200, "duration": 1` + more + "}\n"
}

// replayLog returns the answers, as in "2:pass 1:flow", and the summary.
func replayLog(t *testing.T, rules string, lines ...string) (answers, summary string) {
	t.Helper()
	var out bytes.Buffer
	sums, err := simulate.Run(load(t, rules), 0, strings.NewReader(strings.Join(lines, "")), &out)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(out.Bytes()) {
		var answer simulate.Answer
		if err := json.Unmarshal(line, &answer); err != nil {
			t.Fatal(err)
		}
		answers += fmt.Sprintf(" %d:%s", answer.Line, answer.Verdict)
	}
	return strings.TrimSpace(answers), sums.String()
}

func pathRules(rules string) string {
	return "authz: {descriptors: [[path]]}\ndescriptors: [{key: path, " + rules + "}]"
}

func TestAccessLog(t *testing.T) {
	const (
		breaker    = "degrade: [{error_count: 1}]"
		wrongGuess = `, "response_code": 401`
		oneAMonth  = "flow: [{limit: 1, per: month}]"
	)
	from := func(address string) string { return `, "downstream_remote_address": "` + address + `"` }
	for name, test := range map[string]struct {
		rules         string
		lines         []string
		want, summary string
	}{
		"requests are replayed in the order of their starts, and hold a slot to their ends": {
			rules: pathRules("flow: [{concurrency: 1}]"),
			lines: []string{logged(sec, ""), logged(0, `, "duration": 2000, "upstream_service_time": "5"`), logged(3*sec, "")},
			want:  "2:pass 1:flow 3:pass",
		},
		"a stream keeps its slot past max_hold": {
			rules: pathRules("flow: [{concurrency: 1, max_hold: 10s}]"),
			lines: []string{logged(50*sec, ""), logged(0, `, "duration": 60000`), logged(61*sec, "")},
			want:  "2:pass 1:flow 3:pass",
		},
		"a probe is judged when its response begins": {
			rules: pathRules(breaker),
			lines: []string{logged(0, `, "response_code": 500`), logged(12*sec, ""), logged(11*sec, `, "duration": 5000, "upstream_service_time": 5`)},
			want:  "1:pass 3:pass 2:pass",
		},
		"a request that is logged too late is counted": {
			rules: pathRules("flow: [{limit: 9}]"),
			lines: []string{logged(sec, ""), logged(time.Hour, ""), logged(0, "")},
			want:  "1:pass 3:pass 2:pass", summary: "(sort the log by start_time): 1",
		},
		"calls that wait keep their own descriptors": {
			rules: "authz: {descriptors: [[path]]}\ndescriptors: [{key: path, flow: [{limit: 1, queue: 5s}]}]\nsystem: {flow: [{concurrency: 1}]}",
			lines: []string{logged(0, ""), logged(10*ms, ""), logged(900*ms, `, "path": "/other", "duration": 500`)},
			want:  "1:pass 2:flow 3:pass",
		},
		"periodic entries and connections are skipped": {
			rules: pathRules("flow: [{limit: 1}]"),
			lines: []string{logged(0, `, "access_log_type": "DownstreamPeriodic"`), logged(0, `, "method": null`), logged(0, `, "other": [1]`)},
			want:  "3:pass", summary: "not the end of an HTTP request: 2",
		},
		"a broken response is a failure, and numbers may be quoted": {
			rules: pathRules(breaker),
			lines: []string{logged(0, `, "response_code": "200", "duration": "7", "response_flags": "URX,UC"`), logged(sec, "")},
			want:  "1:pass 2:degrade",
		},
		"Envoy's own answer is no failure": {
			rules: pathRules(breaker),
			lines: []string{logged(0, `, "response_code": 503, "response_code_details": "ext_authz_denied", "upstream_host": "-"`), logged(sec, "")},
			want:  "1:pass 2:pass",
		},
		"a slow download is not a slow upstream": {
			rules: pathRules("degrade: [{slow_ratio: 0.5, slow_after: 100ms, min_requests: 1}]"),
			lines: []string{logged(0, `, "duration": 900, "upstream_service_time": "5"`), logged(sec, `, "duration": 900`), logged(2*sec, `, "duration": 900`), logged(3*sec, `, "duration": 900`)},
			want:  "1:pass 2:pass 3:degrade 4:degrade",
		},
		"every source is read, and a missing one is counted": {
			rules: `authz: {hosts: [], descriptors: [[header.x-user, jwt.org.id, context.route, principal, query.q]]}
descriptors: [{key: header.x-user, descriptors: [{key: jwt.org.id, value: "7", descriptors: [{key: context.route, descriptors: [{key: principal, descriptors: [{key: query.q, flow: [{limit: 0}]}]}]}]}]}]`,
			lines: []string{
				logged(0, `, "headers": {"X-User": "ann"}, "jwt": {"org.id": 7}, "context": {"domain": "test", "route": "a"}, "principal": "p", "path": "/?q=1"`),
				logged(0, `, "headers": {"X-User": null}, "context": {"domain": "test"}`),
			},
			want: "1:flow 2:pass", summary: "requests without header.x-user (is it in the log's format?): 1",
		},
		"per: month starts afresh with the calendar": {
			rules: pathRules(oneAMonth),
			lines: []string{logged(0, ""), logged((29*24+13)*time.Hour, ""), logged((29*24+14)*time.Hour, "")},
			want:  "1:pass 2:flow 3:pass",
		},
		"count_by": {
			rules: "authz: {descriptors: [[method, path]]}\ndescriptors: [{key: method, descriptors: [{key: path, count_by: [path], " + oneAMonth + "}]}]",
			lines: []string{logged(0, ""), logged(0, `, "method": "PUT"`), logged(0, `, "path": "/other"`)},
			want:  "1:pass 2:flow 3:pass",
		},
		"mask": {
			rules: "authz: {descriptors: [[remote_address]]}\ndescriptors: [{key: remote_address, mask: {ipv6: 64}, " + oneAMonth + "}]",
			lines: []string{logged(0, from("[2001:db8::1]:1")), logged(0, from("[2001:db8::2]:2")), logged(0, from("[2001:db8:0:1::1]:3"))},
			want:  "1:pass 2:flow 3:pass",
		},
		"count_if and lockout": {
			rules: pathRules("flow: [{limit: 2, per: 1m, count_if: [401], lockout: 1h}]"),
			lines: []string{
				logged(0, ""), logged(sec, ""), logged(2*sec, wrongGuess), logged(3*sec, wrongGuess), logged(time.Hour, ""), logged(time.Hour+4*sec, ""),
			},
			want: "1:pass 2:pass 3:pass 4:pass 5:flow 6:pass",
		},
		"overrides end on the log's clock, and response changes no verdict": {
			rules: pathRules("flow: [{limit: 9}]") + "\nresponse: {headers: ietf}\noverrides: [{match: path=/, limit: 0, until: 2027-01-02T11:00:00Z}]",
			lines: []string{logged(0, ""), logged(0, `, "path": "/other"`), logged(time.Hour+sec, "")},
			want:  "1:flow 2:pass 3:pass",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got, summary := replayLog(t, test.rules, test.lines...); got != test.want || !strings.Contains(summary, test.summary) {
				t.Errorf("got  %s\nwant %s\nand %q in\n%s", got, test.want, test.summary, summary)
			}
		})
	}
}

func badLogLines() map[string]string {
	return map[string]string{
		"[2027-01-02 10:00:00.000][1][info][main] starting": "invalid character",
		at("05", ""):                                        `start_time is ""`,
		logged(0, `, "start_time": 1800000000`):             "%START_TIME%",
		logged(0, `, "start_time": "9999-01-01T00:00:00Z"`): "not in the years",
		logged(0, `, "duration": -1`):                       "%DURATION%",
		logged(0, `, "response_code": "OK"`):                "%RESPONSE_CODE%",
		logged(0, `, "headers": "all"`):                     "headers",
	}
}

func TestBadLogLineIsNamed(t *testing.T) {
	rules := load(t, pathRules("flow: [{limit: 1}]"))
	for line, want := range badLogLines() {
		_, err := simulate.Run(rules, 0, strings.NewReader(logged(0, "")+line), io.Discard)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "line 2: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %v; want line 2 and %q", line, err, want)
		}
	}
}

// repeated reads as one line without end, until the first answer is written to it.
type repeated struct {
	line     strings.Reader
	text     string
	read     int
	answered bool
}

func (r *repeated) Read(p []byte) (int, error) {
	if r.line.Len() == 0 {
		if r.answered || r.read > 80<<20 {
			return 0, io.EOF
		}
		r.line.Reset(r.text)
		r.read += len(r.text)
	}
	return r.line.Read(p)
}

func (r *repeated) Write(p []byte) (int, error) {
	r.answered = true
	return len(p), nil
}

func TestOnlySoManyBytesOfALogAreHeldBack(t *testing.T) {
	log := &repeated{text: logged(0, strings.Repeat(" ", 1<<20))}
	if _, err := simulate.Run(load(t, pathRules("flow: [{limit: 1}]")), 0, log, log); err != nil || log.read > 67<<20 {
		t.Errorf("the first answer came after %d MiB: %v", log.read>>20, err)
	}
}

// Any log gets an error that names a line, or else each line is answered or counted as skipped.
func FuzzAccessLog(f *testing.F) {
	for line := range badLogLines() {
		f.Add(line)
	}
	f.Add(logged(time.Hour, `, "response_flags": "UF", "x_forwarded_for": "::1, x", "jwt": {"a": [1]}`) + logged(0, `, "duration": 4294967295`))
	rules := load(f, "authz: {trusted_hops: 1, descriptors: [[path], [remote_address, jwt.a]]}\ndescriptors: [{key: path, "+mixedRules+"}]")
	f.Fuzz(func(t *testing.T, rest string) {
		var out bytes.Buffer
		in := logged(0, "") + rest
		summary, err := simulate.Run(rules, 1000, strings.NewReader(in), &out)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") {
				t.Fatal(err)
			}
			return
		}
		lines, skipped := 0, 0
		for line := range strings.Lines(in) {
			if strings.Contains(line, "{") {
				lines++
			}
		}
		_, count, _ := strings.Cut(summary.String(), "not the end of an HTTP request: ")
		_, _ = fmt.Sscan(count, &skipped) // absent means none
		if answers := bytes.Count(out.Bytes(), []byte("\n")); answers+skipped != lines {
			t.Fatalf("%d answers and %d skipped, of %d lines", answers, skipped, lines)
		}
	})
}

func TestInputAsPeopleSaveIt(t *testing.T) {
	rules := load(t, "authz: {descriptors: [[{key: api, value: x}]]}\n"+apiRules("degrade: [{error_count: 1}]"))
	for kind, clean := range map[string]string{
		"calls": at("00", `, "status": 503`) + at("01", ""),
		"log":   strings.Replace(logged(0, ""), "200", "503", 1) + logged(time.Second, ""),
	} {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		for form, in := range map[string]string{
			"UTF-16":               wide,
			"a space before times": strings.ReplaceAll(clean, "T10", " 10"),
			"a zone with no colon": strings.Replace(clean, "10:00:00Z", "11:00:00+0100", 1),
			"a quoted number":      strings.ReplaceAll(clean, "503", `"503"`),
		} {
			var out strings.Builder
			_, err := simulate.Run(rules, 0, strings.NewReader(in), &out)
			if err != nil || strings.Count(out.String(), `"pass"`) != 1 || strings.Count(out.String(), `"degrade"`) != 1 {
				t.Errorf("%s with %s: got %v and\n%s", kind, form, err, &out)
			}
		}
	}
}
