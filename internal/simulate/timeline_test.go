package simulate_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/simulate"
)

const (
	us  = time.Microsecond
	ms  = time.Millisecond
	sec = time.Second
)

// timeline is some rules, some traffic, and what must become of it.
type timeline struct {
	name  string
	api   string // the rules of the descriptor [api=x], or
	rules string // a whole rule file, less its domain
	steps []step
}

// step is a run of like calls. Steps may overlap; calls of one instant go in the order of their steps.
type step struct {
	at    time.Duration // since midnight
	calls int           // default 1
	every time.Duration
	to    string // descriptors, as "k=v,k=v k=v", where %d is the call's number; default "api=x"
	with  string // more JSON fields for the last descriptor
	hits  int
	takes time.Duration
	fails bool

	want   string // the answers, as in "3 pass, pass+100ms, 2 flow"; or else
	passes [2]int // the least and the most calls that pass
}

const priority = "api=x,limiter.priority=true"

func from(origin string) string { return "api=x,limiter.origin=" + origin }

func load(t testing.TB, rules string) *descriptors.Set {
	t.Helper()
	set, err := descriptors.Parse(descriptors.File{Name: "rules.yaml", Text: []byte("domain: test\n" + rules)})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func apiRules(rules string) string { return "descriptors: [{key: api, " + rules + "}]" }

func (s step) time(i int) time.Duration { return s.at + time.Duration(i)*s.every }

// line returns the input for the step's call number i.
func (s step) line(i int) string {
	var list []string
	for descriptor := range strings.FieldsSeq(strings.ReplaceAll(cmp.Or(s.to, "api=x"), "%d", fmt.Sprint(i))) {
		var entries []string
		for entry := range strings.SplitSeq(descriptor, ",") {
			key, value, _ := strings.Cut(entry, "=")
			entries = append(entries, fmt.Sprintf(`{"key":%q,"value":%q}`, key, value))
		}
		list = append(list, `"entries":[`+strings.Join(entries, ",")+`]`)
	}
	if s.with != "" {
		list[len(list)-1] += "," + s.with
	}
	at := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC).Add(s.time(i))
	return fmt.Sprintf(`{"at":%q,"request":{"domain":"test","hitsAddend":%d,"descriptors":[{%s}]},"latency_ms":%v,"failed":%t}`+"\n",
		at.Format(time.RFC3339Nano), s.hits, strings.Join(list, "},{"), s.takes.Seconds()*1000, s.fails)
}

func play(t *testing.T, timelines []timeline) {
	for _, tl := range timelines {
		t.Run(tl.name, func(t *testing.T) {
			t.Parallel()
			for i, answers := range tl.run(t) {
				s, got := tl.steps[i], spell(answers)
				passed := len(slices.DeleteFunc(answers, func(a simulate.Answer) bool { return a.Verdict != "pass" }))
				switch {
				case s.want != "" && got != s.want:
					t.Errorf("step %d, at %v: got %.300s; want %s", i+1, s.at, got, s.want)
				case s.want == "" && (passed < s.passes[0] || passed > s.passes[1]):
					t.Errorf("step %d, at %v: %d passed; want %d to %d", i+1, s.at, passed, s.passes[0], s.passes[1])
				}
			}
		})
	}
}

// run returns the answers to each step.
func (tl timeline) run(t *testing.T) [][]simulate.Answer {
	type call struct{ step, number int }
	var calls []call
	for i, s := range tl.steps {
		for n := range max(1, s.calls) {
			calls = append(calls, call{i, n})
		}
	}
	slices.SortStableFunc(calls, func(a, b call) int {
		return cmp.Compare(tl.steps[a.step].time(a.number), tl.steps[b.step].time(b.number))
	})
	var in, out bytes.Buffer
	for _, c := range calls {
		in.WriteString(tl.steps[c.step].line(c.number))
	}
	if _, err := simulate.Run(load(t, cmp.Or(tl.rules, apiRules(tl.api))), 0, &in, &out); err != nil {
		t.Fatal(err)
	}

	answers := make([][]simulate.Answer, len(tl.steps))
	decoder := json.NewDecoder(&out)
	for _, c := range calls {
		var a simulate.Answer
		if err := decoder.Decode(&a); err != nil {
			t.Fatal(err)
		}
		answers[c.step] = append(answers[c.step], a)
	}
	return answers
}

// spell writes answers as a step wants them, with runs counted.
func spell(answers []simulate.Answer) string {
	var runs []string
	for len(answers) > 0 {
		a, n := answers[0], 1
		for n < len(answers) && answers[n] == a {
			n++
		}
		word := a.Verdict
		if a.WaitMS > 0 {
			word += "+" + time.Duration(a.WaitMS*float64(ms)).Round(us).String()
		}
		if a.Shadow != "" {
			word += " in shadow"
		}
		if n > 1 {
			word = fmt.Sprint(n, " ", word)
		}
		runs, answers = append(runs, word), answers[n:]
	}
	return strings.Join(runs, ", ")
}
