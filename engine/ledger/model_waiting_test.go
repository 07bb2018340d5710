package ledger_test

import (
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
	"github.com/ext-limiter/ext-limiter/internal/storetest"
)

func TestAFloodInAnOutageDoesNotShedARefund(t *testing.T) {
	scenario(t, fleetConfig{replicas: 1, maxBytes: 512 << 10}, func(t *testing.T, f *fleet) {
		r := f.replicas[0]
		s := floodKey(-1, ledger.Exact)
		r.do(s.charge(1))
		r.link.SetCut(true)
		time.Sleep(time.Second)
		r.do(s.refund(1))
		f.every(10*time.Millisecond, time.Second, func(n int) { r.do(newKeys(n, 10, ledger.Exact)...) })
		r.link.SetCut(false)
		time.Sleep(time.Second)
		if r.Stats().DroppedReports == 0 {
			t.Error("the flood was too small to matter")
		}
		if got := f.stored(s); got != 0 {
			t.Errorf("the store counts %d after the refund", got)
		}
	})
}

func TestAFloodOfRefundsInAnOutageKeepsToTheBoundInBytes(t *testing.T) {
	const maxBytes = 512 << 10
	scenario(t, fleetConfig{replicas: 1, maxBytes: maxBytes}, func(t *testing.T, f *fleet) {
		r := f.replicas[0]
		r.link.SetCut(true)
		time.Sleep(time.Second)
		f.every(time.Millisecond, 3*time.Second, func(n int) { r.do(floodKey(n, ledger.Exact).refund(1)) })
		if bytes := r.Stats().Bytes; bytes > maxBytes {
			t.Errorf("the ledger takes %d bytes of %d", bytes, maxBytes)
		}
	})
}

func TestCallsThatWaitForAFailingStoreKeepTheirOrder(t *testing.T) {
	scenario(t, fleetConfig{replicas: 1, patience: time.Second}, func(t *testing.T, f *fleet) {
		r := f.replicas[0]
		s := newSubject("pacer", pacer, ledger.Exact, 0)
		r.link.SetNetwork(storetest.Network{LostRequests: 1})
		calls := make([]*call, 9)
		f.every(2*turnLength, 18*turnLength, func(n int) { calls[n] = r.do(s.charge(1)) })
		f.inFlight.Wait()
		for n, c := range calls {
			if !c.admitted {
				t.Errorf("call %d was refused, at half of the pacer's rate", n)
			}
		}
	})
}
