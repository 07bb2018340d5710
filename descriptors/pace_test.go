package descriptors

import (
	"fmt"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// A pacer that counts in milliseconds admits everything at such rates.
func TestAFastPaceHoldsUnderOverload(t *testing.T) {
	const gap = time.Second / 20_000
	for _, limit := range []int{1500, 5000} {
		for _, warmUp := range []string{"", ", warm_up: 1s"} {
			rule := fmt.Sprintf("{limit: %d, queue: 10ms%s}", limit, warmUp)
			l := newLimiter(t, load(t, "descriptors: [{key: a, flow: ["+rule+"]}]"))
			call := &match(l.set, request(t, "a=1")).Call
			call.MaxWait = engine.NoDeadline
			offerFor := func(span time.Duration) (admitted int) {
				for range span / gap {
					if l.engine.Decide(l.now, call, &l.decision); l.decision.Verdict == engine.Pass {
						admitted++
					}
					l.now = l.now.Add(gap)
				}
				return admitted
			}
			if warmUp != "" {
				offerFor(3 * time.Second)
			}
			// It may end with a full queue.
			if got, most := offerFor(2*time.Second), 2*limit+limit/100+1; got < 2*limit-1 || got > most {
				t.Errorf("%s admitted %d in 2s, want %d to %d", rule, got, 2*limit-1, most)
			}
		}
	}
}
