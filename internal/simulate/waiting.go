package simulate

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// An attempt is one call, from its line of input until its answer is written.
type attempt struct {
	call     call
	question decision.Question
	result   decision.Result
	number   int // among the calls, from zero
}

// waitEnds is when the rules that are left of a waiting attempt are decided.
func (a *attempt) waitEnds() time.Time { return a.call.at.Add(a.result.Wait) }

// waiting is the attempts to resume, in the order in which their waits end.
type waiting []*attempt

func (w *waiting) add(a *attempt) {
	at, _ := slices.BinarySearchFunc(*w, a, func(a, b *attempt) int {
		return cmp.Or(a.waitEnds().Compare(b.waitEnds()), cmp.Compare(a.number, b.number))
	})
	*w = slices.Insert(*w, at, a)
}

// next removes the first attempt whose wait has ended by now. It returns nil if there is none.
func (w *waiting) next(now time.Time) *attempt {
	if len(*w) == 0 || (*w)[0].waitEnds().After(now) {
		return nil
	}
	first := (*w)[0]
	*w = (*w)[1:]
	return first
}

// orderedAnswers writes answers in the order of the input, though a call that
// waits is decided after some that follow it.
type orderedAnswers struct {
	out     *json.Encoder
	written int
	early   map[int]Answer // by the number of the call
	err     error
}

func (o *orderedAnswers) add(number int, answer Answer) {
	o.early[number] = answer
	for o.err == nil {
		next, ok := o.early[o.written]
		if !ok {
			return
		}
		delete(o.early, o.written)
		o.written++
		o.err = o.out.Encode(next)
	}
}
