// Package simulate replays traffic through the service's own decision path, on a
// virtual clock.
//
// The same rules and traffic always give the same answers. Memory follows the
// live keys and the calls in flight, not the length of the input.
package simulate

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// maxLine is gRPC's usual limit on a message, which is far more than Envoy sends.
const maxLine = 4 << 20

// Answer is one line of output.
type Answer struct {
	Line    int     `json:"line,omitempty"` // of an access log, whose requests are replayed in another order
	Verdict string  `json:"verdict"`
	WaitMS  float64 `json:"wait_ms"`
	Rule    string  `json:"rule"`             // the one that refused the call, or held it longest
	Reason  string  `json:"reason,omitempty"` // why it refused
	Shadow  string  `json:"shadow,omitempty"` // a shadow rule that would have refused
}

// Run reads JSON lines from in: calls in time order, or Envoy's access log. It
// writes an [Answer] to out for each, and stops at the first bad line, which the
// error names. maxKeys is the engine's; zero means its default.
func Run(rules *descriptors.Set, maxKeys int, in io.Reader, out io.Writer) (*Summary, error) {
	eng := engine.New(engine.Config{MaxKeys: maxKeys, Log: slog.New(slog.DiscardHandler)})
	r := replay{rules: rules, decider: decision.Decider{Engine: eng}, summary: newSummary(rules), next: new(attempt)}
	buffered := bufio.NewWriter(out)
	err := r.stream(flushingReader{in, buffered}, buffered)
	r.summary.evictions = eng.Stats().Evictions
	return r.summary, cmp.Or(err, buffered.Flush())
}

// A replay is the state of one run.
type replay struct {
	rules    *descriptors.Set
	decider  decision.Decider
	summary  *Summary
	waiting  waiting
	inFlight outcomes
	answers  orderedAnswers
	now      time.Time
	calls    int
	next     *attempt
}

func (r *replay) stream(in io.Reader, out io.Writer) error {
	r.answers = orderedAnswers{out: json.NewEncoder(out), early: map[int]Answer{}}
	r.answers.out.SetEscapeHTML(false)
	err := r.readCalls(in)
	r.endWaits(r.now.Add(engine.NoDeadline))
	return cmp.Or(err, r.answers.err)
}

// An input takes lines of one kind, and has the replay decide their calls in time order.
type input interface {
	add(number int, line []byte) error
	end()
}

func (r *replay) inputFor(firstLine []byte) input {
	if isAccessLog(firstLine) {
		return &accessLog{replay: r}
	}
	return callList{r}
}

func (r *replay) readCalls(in io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLine)
	var calls input
	n := 1
	for ; r.answers.err == nil && lines.Scan(); n++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))) // joined files have more than one BOM
		if len(line) == 0 {
			continue
		}
		if calls == nil {
			calls = r.inputFor(line)
			defer calls.end()
		}
		if err := calls.add(n, line); err != nil {
			return fmt.Errorf("line %d: %w%s", n, err, fixFor(line))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: longer than %d MiB; write one call a line", n, maxLine>>20)
	}
	return lines.Err()
}

// fixFor says how to make JSON lines of what a bad line seems to be part of, if anything.
func fixFor(line []byte) string {
	switch {
	case string(line) == "[" || bytes.HasPrefix(line, []byte("[{")):
		return "; to turn a list into lines, use jq -c '.[]'"
	case string(line) == "{":
		return "; to put each object on one line, use jq -c ."
	case line[0] != '{':
		return "; to drop the lines that are not JSON, use grep '^{'"
	}
	return ""
}

// decideNext decides the call that an input has put in r.next.
func (r *replay) decideNext() {
	a := r.next
	a.number = r.calls
	r.calls++
	r.now = a.call.at
	r.endWaits(r.now)
	r.inFlight.deliver(r.now, r.decider.Engine)
	a.question = decision.Question{Request: &a.call.request, Rules: r.rules, Now: r.now}
	r.decider.Decide(&a.question, &a.result)
	r.follow(a)
	if a.result.MustResume() { // it is still in use
		r.next = new(attempt)
	}
}

// endWaits decides what is left of the calls whose waits end by a time.
func (r *replay) endWaits(until time.Time) {
	for a := r.waiting.next(until); a != nil; a = r.waiting.next(until) {
		r.inFlight.deliver(a.waitEnds(), r.decider.Engine)
		r.decider.Resume(a.waitEnds(), &a.question, &a.result)
		r.follow(a)
	}
}

// follow does what a decision asks for: it lets the call wait, or else answers it.
func (r *replay) follow(a *attempt) {
	result := &a.result
	if result.MustResume() {
		r.waiting.add(a)
		return
	}
	if ticket := result.Ticket(); ticket != nil {
		r.inFlight.add(a.waitEnds(), ticket.Clone(), &a.call)
	}
	r.summary.add(result)
	r.answers.add(a.number, answerOf(a))
}

func answerOf(a *attempt) Answer {
	result := &a.result
	return Answer{
		Line:    a.call.logLine,
		Verdict: result.Verdict.String(),
		WaitMS:  float64(result.Wait) / float64(time.Millisecond),
		Rule:    cmp.Or(result.Rule, result.HeldBy()),
		Reason:  result.Reason,
		Shadow:  result.ShadowRule(),
	}
}

// flushingReader sends the answers on before it waits for more calls, so that
// a live pipe sees each one at once.
type flushingReader struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushingReader) Read(p []byte) (int, error) {
	_ = f.out.Flush() // the writer keeps its error for the next write
	return f.in.Read(p)
}
