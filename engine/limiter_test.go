package engine_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/storetest"
)

// limited is a Limiter in the virtual time of synctest.
type limited struct {
	*testing.T
	*engine.Limiter
}

func withLimiter(t *testing.T, run func(limited), rules ...*engine.Rule) {
	synctest.Test(t, func(t *testing.T) {
		limiter, err := engine.NewLimiter(engine.Config{}, rules...)
		if err != nil {
			t.Fatal(err)
		}
		defer limiter.Close()
		run(limited{t, limiter})
	})
}

func (l limited) admits(key string, after time.Duration) *engine.Permit {
	l.Helper()
	began := time.Now()
	permit, err := l.Wait(l.Context(), key)
	equal(l, "error", err, nil)
	equal(l, "wait", time.Since(began), after)
	return permit
}

func (l limited) fails(ctx context.Context, key string, after time.Duration) error {
	l.Helper()
	began := time.Now()
	permit, err := l.Wait(ctx, key)
	equal(l, "permit", permit, nil)
	equal(l, "wait", time.Since(began), after)
	permit.Done(good())
	return err
}

func (l limited) refuses(key string) *engine.RefusedError {
	l.Helper()
	err := l.fails(l.Context(), key, 0)
	refused, ok := errors.AsType[*engine.RefusedError](err)
	if !ok {
		l.Fatalf("got %v, want a refusal", err)
	}
	return refused
}

func tenASecond() *engine.Rule { return rule(&engine.Pacer{Limit: 10, Queue: time.Second}) }

func TestALimiterPacesEachKey(t *testing.T) {
	withLimiter(t, func(l limited) {
		l.admits("ann", 0)
		l.admits("ann", 100*ms)
		l.admits("bob", 0)
		l.admits("", 0)
		l.admits("", 100*ms)
	}, tenASecond())
}

func TestARefusalNamesTheRuleAndWhenToRetry(t *testing.T) {
	for want, r := range map[string]*engine.Rule{
		`refused by rule "hourly" (over_limit); retry in 45m0s`:   with(fixed(1, time.Hour), func(r *engine.Rule) { r.Label = "hourly" }),
		`refused by rule "free" (over_limit); retry in 45m0s`:     with(fixed(1, time.Hour), func(r *engine.Rule) { r.Name = "free" }),
		`refused by rule "1 per 1h" (over_limit); retry in 45m0s`: rule(&engine.Window{Limit: 1, Per: per(time.Hour)}),
	} {
		withLimiter(t, func(l limited) {
			l.admits("ann", 0)
			time.Sleep(15 * time.Minute)
			refused := l.refuses("ann")
			equal(l, "message", refused.Error(), want)
			equal(l, "rule", refused.Rule, r)
			equal(l, "is a missed deadline", errors.Is(refused, context.DeadlineExceeded), false)
			time.Sleep(refused.RetryAfter)
			l.admits("ann", 0)
		}, tenASecond(), r)
	}
}

func TestATurnPastTheDeadlineIsRefusedAtOnce(t *testing.T) {
	withLimiter(t, func(l limited) {
		l.admits("ann", 0)
		for _, timeout := range []time.Duration{-ms, 0, 50 * ms, 100 * ms} {
			ctx, cancel := context.WithTimeout(l.Context(), timeout)
			equal(l, "is a missed deadline", errors.Is(l.fails(ctx, "ann", 0), context.DeadlineExceeded), true)
			cancel()
		}
		l.admits("ann", 100*ms)
	}, tenASecond())
}

func TestACancelledWaitGivesBackItsTurnAndItsSlot(t *testing.T) {
	withLimiter(t, func(l limited) {
		l.admits("ann", 0).Done(good())
		ctx, cancel := context.WithCancel(l.Context())
		time.AfterFunc(30*ms, cancel)
		equal(l, "error", l.fails(ctx, "ann", 30*ms), context.Canceled)
		equal(l, "error when cancelled before", l.fails(ctx, "bob", 0), context.Canceled)
		l.admits("bob", 0)
		l.admits("ann", 70*ms)
	}, tenASecond(), rule(&engine.Concurrency{Limit: 1}))
}

func TestAPermitFreesOneSlotHoweverOftenItIsDone(t *testing.T) {
	withLimiter(t, func(l limited) {
		first := l.admits("ann", 0)
		l.admits("ann", 0)
		equal(l, "reason", l.refuses("ann").Reason, engine.NoSlot)
		go first.Done(good())
		first.Done(good())
		synctest.Wait()
		l.admits("ann", 0)
		equal(l, "reason", l.refuses("ann").Reason, engine.NoSlot)
	}, rule(&engine.Concurrency{Limit: 2}))
}

func TestLostPermitsDoNotSwitchALimitOff(t *testing.T) {
	withLimiter(t, func(l limited) {
		l.admits("ann", 0)
		time.Sleep(engine.DefaultMaxHold + time.Second)
		l.admits("ann", 0)
		equal(l, "reason", l.refuses("ann").Reason, engine.NoSlot)
	}, rule(&engine.Concurrency{Limit: 1}))
}

func TestAPermitMeasuresLatencyWithoutTheWait(t *testing.T) {
	withLimiter(t, func(l limited) {
		l.admits("ann", 0).Done(good())
		l.admits("ann", 100*ms).Done(good())
		slow := l.admits("ann", 100*ms)
		time.Sleep(51 * ms)
		slow.Done(good())
		equal(l, "reason", l.refuses("ann").Reason, engine.BreakerOpen)
	}, tenASecond(), rule(&engine.Breaker{Trigger: engine.SlowRatio, Ratio: 0.3, Latency: 50 * ms, MinRequests: 1}))
}

func TestClosingEndsTheWaits(t *testing.T) {
	withLimiter(t, func(l limited) {
		permit := l.admits("ann", 0)
		time.AfterFunc(30*ms, l.Close)
		equal(l, "error", l.fails(l.Context(), "ann", 30*ms), engine.ErrClosed)
		equal(l, "error afterwards", l.fails(l.Context(), "bob", 0), engine.ErrClosed)
		permit.Done(good())
	}, tenASecond(), rule(&engine.Concurrency{Limit: 5}))
}

func TestALimiterKeepsItsOwnCopyOfARule(t *testing.T) {
	window := &engine.Window{Limit: 1}
	r := rule(window)
	withLimiter(t, func(l limited) {
		equal(l, "the rule is as it was", reflect.DeepEqual(r, rule(&engine.Window{Limit: 1})), true)
		window.Limit = 100
		l.admits("bob", 0)
		equal(l, "reason", l.refuses("bob").Reason, engine.OverLimit)
	}, r)
}

func TestNewLimiterRefusesRulesThatCannotWork(t *testing.T) {
	for want, rules := range map[string][]*engine.Rule{
		"at least one rule":                nil,
		"rule 1: the rule has no Control":  {nil},
		"rule 2: buckets is -1":            {tenASecond(), rule(&engine.Window{Limit: 1, Buckets: -1})},
		"rule 1: origin does not work in":  {with(tenASecond(), func(r *engine.Rule) { r.Origin = "web" })},
		"rule 1: entrance does not work":   {with(tenASecond(), func(r *engine.Rule) { r.Entrance = "shop" })},
		"rule 1: relate does not work in":  {with(fixed(1, time.Minute), func(r *engine.Rule) { r.Relate = "db" })},
		"rule 1: reserve does not work in": {with(tenASecond(), func(r *engine.Rule) { r.Reserve = 0.1 })},
	} {
		limiter, err := engine.NewLimiter(engine.Config{}, rules...)
		limiter.Close()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The manual's code is taken from the examples, which `go test` runs.
func TestTheManualQuotesTheExamples(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		equal(t, "error", err, nil)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	examples := read("example_test.go") + read("example_limiter_test.go") + read("mirror/example_test.go")
	blocks := regexp.MustCompile("```go (.*?) ```").FindAllStringSubmatch(read("../docs/library.md"), -1)
	equal(t, "blocks of code", len(blocks), 3)
	for _, block := range blocks {
		if !strings.Contains(examples, block[1]) {
			t.Errorf("no example has this code: %s", block[1])
		}
	}
}

func TestAWaitHoldsNoSlot(t *testing.T) {
	withLimiter(t, func(l limited) {
		first := l.admits("ann", 0)
		time.AfterFunc(50*ms, func() { first.Done(good()) })
		l.admits("ann", 100*ms)
		refusal, _ := errors.AsType[*engine.RefusedError](l.fails(l.Context(), "ann", 100*ms))
		equal(l, "reason", refusal.Reason, engine.NoSlot)
	}, tenASecond(), rule(&engine.Concurrency{Limit: 1}))
}

func TestACancelledWaitDoesNotCountInAWindow(t *testing.T) {
	withLimiter(t, func(l limited) {
		l.admits("ann", 0)
		ctx, cancel := context.WithCancel(l.Context())
		time.AfterFunc(30*ms, cancel)
		equal(l, "error", l.fails(ctx, "ann", 30*ms), context.Canceled)
		l.admits("ann", 70*ms)
		equal(l, "reason", l.refuses("ann").Reason, engine.OverLimit)
	}, tenASecond(), rule(&engine.Window{Limit: 2, Per: per(time.Hour)}))
}

func TestLimitersOnOneStoreShareOnlyRulesOfTheSameName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New(storetest.Config{}).Link()
		open := func(name string) limited {
			r := &engine.Rule{Name: name, Control: &engine.Window{Limit: 1, Per: per(time.Hour)}}
			limiter, err := engine.NewLimiter(engine.Config{Store: store}, r)
			equal(t, "error", err, nil)
			t.Cleanup(limiter.Close)
			return limited{t, limiter}
		}
		open("logins").admits("ann", 0)
		open("exports").admits("ann", 0)
		equal(t, "reason", open("logins").refuses("ann").Reason, engine.OverLimit)
	})
}

func TestAPermitThatOutlastsItsSlotIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		config := engine.Config{Log: slog.New(slog.NewTextHandler(&log, nil))}
		limiter, err := engine.NewLimiter(config, rule(&engine.Concurrency{Limit: 1}))
		equal(t, "error", err, nil)
		defer limiter.Close()
		warningsAfter := func(work time.Duration) int {
			permit := limited{t, limiter}.admits("ann", 0)
			time.Sleep(work)
			permit.Done(good())
			return strings.Count(log.String(), "raise MaxHold")
		}
		equal(t, "warnings", warningsAfter(engine.DefaultMaxHold), 0)
		equal(t, "warnings", warningsAfter(time.Minute), 1)
		equal(t, "warnings", warningsAfter(time.Minute), 1)
	})
}
