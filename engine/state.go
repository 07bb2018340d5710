package engine

import (
	"io"
	"time"
)

// Save writes the counts and breakers, for [Engine.Load] in a later process.
// With a store it writes only those of [Local] rules. It leaves out slots, since
// their tickets end with the process. Calls are decided while it runs.
func (e *Engine) Save(w io.Writer) error { return e.ledger.Save(w) }

// Load reads what [Engine.Save] wrote, and returns how many keys are still live
// at now. Call it before [Engine.Start]. After an error the engine has no state.
func (e *Engine) Load(now time.Time, r io.Reader) (keys int, err error) { return e.ledger.Load(now, r) }

// Changes returns a number that rises whenever there is something new to save.
func (e *Engine) Changes() uint64 { return e.ledger.Changes() }

// SetMaxBytes bounds the memory of the counts. Past it, keys are evicted as they
// are past [Config.MaxKeys]. Zero is no bound.
func (e *Engine) SetMaxBytes(n int64) { e.ledger.SetMaxBytes(n) }
