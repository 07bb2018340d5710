package proctest

import (
	"testing"
	"time"
)

// patience is long because it only has to tell a busy machine from a hang.
const patience = 30 * time.Second

// Eventually polls cond until it holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !cond(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}
