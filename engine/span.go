package engine

import "time"

// Span returns about how long a call goes on affecting the rule's decisions,
// which is how much history the rule loses with its state.
func (r *Rule) Span() time.Duration { return r.Control.span() }

func (w *Window) span() time.Duration {
	const month = 30 * 24 * time.Hour
	return w.Per.Duration + time.Duration(w.Per.Weeks)*week + time.Duration(w.Per.Months)*month
}

func (p *Pacer) span() time.Duration {
	periodsToRefill := float64(p.Burst) / float64(max(p.Limit, 1))
	return time.Duration(min(float64(p.Per)*max(periodsToRefill, 1), float64(MaxDuration)))
}

func (b *Breaker) span() time.Duration { return max(b.Window, b.OpenFor) }

// Slots end with their process anyway.
func (*Concurrency) span() time.Duration { return 0 }

func (*invalidControl) span() time.Duration { return 0 }
