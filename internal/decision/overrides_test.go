package decision

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/storetest"
)

// withOverrides returns the rules, with a limit of 2 for so many users with even numbers.
func withOverrides(t *testing.T, n int) *descriptors.Set {
	live := descriptors.NewLive(slog.New(slog.DiscardHandler))
	if err := live.Apply("test", descriptors.File{Name: "rules.yaml", Text: []byte(rules)}); err != nil {
		t.Fatal(err)
	}
	overrides := make([]descriptors.Override, n)
	for i := range overrides {
		match := []descriptors.Entry{{Key: "user", Value: fmt.Sprint(2 * i)}}
		overrides[i] = descriptors.Override{ID: fmt.Sprint(i), Domain: "shop", Match: match, Rule: "hourly", Limit: 2}
	}
	live.SetOverrides(overrides)
	return live.Current()
}

func TestOverridesAddNoRedisCommandToACall(t *testing.T) {
	t.Parallel()
	const users = 10
	for overrides, wantLimits := range map[int]string{0: "1111111111", 100_000: "2121212121"} {
		set := withOverrides(t, overrides)
		// The clock stands still, so only the calls send anything.
		synctest.Test(t, func(t *testing.T) {
			store := storetest.New(storetest.Config{})
			c := newCaller(t, false)
			c.Engine = engine.New(engine.Config{Store: store.Link(), Log: slog.New(slog.DiscardHandler)})
			stop := c.Engine.Start()
			defer stop()
			c.question.Rules = set
			c.question.Now = time.Now()
			synctest.Wait()
			want := store.Counts()
			want.Exchanges += users
			want.Ops += users

			var limits string
			for user := range users {
				c.ask("user", fmt.Sprint(user))
				limits += fmt.Sprint(c.result.Decision.Checks[0].Limit)
			}
			synctest.Wait()
			if got := store.Counts(); got != want || limits != wantLimits {
				t.Errorf("with %d overrides: %+v and the limits %s, want %+v and %s", overrides, got, limits, want, wantLimits)
			}
		})
	}
}
