package engine_test

import (
	"fmt"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// Calls to a backend are paced at ten a second, and cut off after two failures.
func Example() {
	backend := engine.NewRuleSet().Add("shop", "backend", []*engine.Rule{
		{Label: "pace", Control: &engine.Pacer{Limit: 10, Queue: time.Second}},
		{Label: "failing", Control: &engine.Breaker{Trigger: engine.ErrorCount, Count: 2, Probes: 1}},
	})
	e := engine.New(engine.Config{})
	call := &engine.Call{Entries: []engine.Entry{{Resource: backend, Hits: 1}}, MaxWait: engine.NoDeadline}

	now := time.Now()
	var d engine.Decision
	for range 3 {
		e.Decide(now, call, &d)
		if refusal := d.Refusal(); refusal != nil {
			fmt.Printf("refused by %s, retry in %v\n", refusal.Rule.Label, refusal.Reset)
			continue
		}
		fmt.Println("go ahead in", d.Wait)
		e.Finish(now, &d.Ticket, engine.Outcome{Status: 503})
	}
	// Output:
	// go ahead in 0s
	// go ahead in 100ms
	// refused by failing, retry in 10s
}
