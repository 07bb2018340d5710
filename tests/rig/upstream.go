package rig

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Request headers that tell an [Upstream] what to do.
const (
	StatusHeader = "x-test-status" // answer with this status, such as 503
	DelayHeader  = "x-test-delay"  // answer after this long, such as 200ms
	HoldHeader   = "x-test-hold"   // with any value: answer only after [Upstream.Release]
)

// Upstream is the service behind Envoy. It speaks HTTP/1.1 and cleartext
// HTTP/2, and answers 200 at once unless the request says otherwise.
type Upstream struct {
	Addr string // host:port

	mu             sync.Mutex
	arrivals       []time.Time
	inFlight, peak int
	released       chan struct{}
}

// StartUpstream starts an upstream.
func StartUpstream(t testing.TB) *Upstream {
	u := &Upstream{released: make(chan struct{})}
	server := httptest.NewUnstartedServer(u)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(func() {
		u.Release()
		server.Close()
	})
	u.Addr = server.Listener.Addr().String()
	return u
}

func (u *Upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	released := u.enter()
	defer u.leave()

	// A header that is absent reads as zero.
	delay, _ := time.ParseDuration(r.Header.Get(DelayHeader))
	status, _ := strconv.Atoi(r.Header.Get(StatusHeader))
	if r.Header.Get(HoldHeader) != "" {
		select {
		case <-released:
		case <-r.Context().Done():
		}
	}
	select {
	case <-time.After(delay):
	case <-r.Context().Done():
	}
	w.WriteHeader(cmp.Or(status, http.StatusOK))
}

func (u *Upstream) enter() (released <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.arrivals = append(u.arrivals, time.Now())
	u.inFlight++
	u.peak = max(u.peak, u.inFlight)
	return u.released
}

func (u *Upstream) leave() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.inFlight--
}

// Release answers the requests that are held now.
func (u *Upstream) Release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	close(u.released)
	u.released = make(chan struct{})
}

// Arrivals returns when each request came, in order.
func (u *Upstream) Arrivals() []time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.arrivals)
}

// InFlight returns the number of requests that have no answer yet.
func (u *Upstream) InFlight() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.inFlight
}

// Peak returns the most requests that were ever in flight together.
func (u *Upstream) Peak() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.peak
}
