// Package xds takes rules from a control plane, such as Envoy Gateway, in the way
// that envoyproxy/ratelimit does: as RateLimitConfig resources over state-of-the-world ADS.
//
// Each domain stands alone. One that does not load keeps its last good rules, and
// the others change all the same. Whatever is wrong, with the rules or with the
// server, is logged once and shows in [descriptors.Live.Status] until it is over.
package xds

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/metadata"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// TypeURL is the type of the resources that hold rules.
const TypeURL = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig"

const (
	// The wait before a new connection doubles from minRetry to maxRetry.
	minRetry = 250 * time.Millisecond
	maxRetry = 4 * time.Second

	// maxSilence is how long a new stream may bring no set before that is reported.
	maxSilence = 5 * time.Second
)

// failureOrigin is the name under which failures show. It is not the origin of the
// rules, because a failure must stand while other domains load.
const failureOrigin = "xds server"

// Source keeps a [descriptors.Live] up to date with the rules of a server.
type Source struct {
	server Server
	live   *descriptors.Live
	log    *slog.Logger

	connected atomic.Bool
	loaded    chan struct{}

	// Only Run uses these.
	rules    updater
	reported string // the failure that the status shows
}

// New returns a source that is not yet connected. It fails if the TLS files are unusable.
func New(server Server, live *descriptors.Live, log *slog.Logger) (*Source, error) {
	conn, err := server.connect()
	if err != nil {
		return nil, err
	}
	return &Source{server: server, live: live, log: log, loaded: make(chan struct{}), rules: updater{live: live}}, conn.Close()
}

// Connected reports whether a stream is open and has brought a set.
func (s *Source) Connected() bool { return s.connected.Load() }

// Loaded returns a channel that is closed once rules of the server are in force. An empty set counts.
func (s *Source) Loaded() <-chan struct{} { return s.loaded }

// HasLoaded reports whether that channel is closed.
func (s *Source) HasLoaded() bool {
	select {
	case <-s.loaded:
		return true
	default:
		return false
	}
}

// Run follows the server until ctx ends, and connects again whenever the stream does.
func (s *Source) Run(ctx context.Context) {
	for retry := minRetry; ; retry = min(2*retry, maxRetry) {
		err := s.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if s.connected.Swap(false) { // servers end healthy streams too, so only the next try can fail
			s.log.Info("the xDS stream ended; connecting again", "server", s.server.Addr, "cause", err)
			retry = minRetry
		} else {
			s.report(fmt.Errorf("xds: cannot get rules from %s: %w", s.server.Addr, err))
		}
		sleep(ctx, retry/2+rand.N(retry/2))
	}
}

// follow answers the sets of one stream until it ends.
func (s *Source) follow(ctx context.Context) error {
	conn, err := s.server.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(ctx, metadata.New(s.server.Headers)))
	defer cancel()
	ads, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}

	// Each stream starts with no version: a restarted server counts from 1 again, and would take an old one for its own.
	stream := &stream{ads: ads, node: s.server.node()}
	stream.send("", nil)
	responses, ended := stream.receive(ctx)
	silence := time.After(maxSilence)
	for {
		select {
		case err := <-ended:
			return err
		case <-silence:
			s.report(fmt.Errorf("xds: %s has sent no rules for the node %q; check the node id, or, under Envoy Gateway, that a Gateway exists",
				s.server.Addr, s.server.Node))
		case <-s.filesChanged():
			s.settle(s.rules.try())
		case response := <-responses:
			silence = nil
			stream.answer(ctx, response, s.take(response))
		}
	}
}

// filesChanged fires when refused domains deserve another try, since they may have conflicted with a rule file.
func (s *Source) filesChanged() <-chan struct{} {
	if len(s.rules.refused) == 0 || !s.Connected() {
		return nil
	}
	current, replaced := s.live.Subscribe()
	if current == s.rules.triedOn {
		return replaced
	}
	already := make(chan struct{})
	close(already)
	return already
}

// take puts a response in force, and returns what is wrong with it.
func (s *Source) take(response *discoveryv3.DiscoveryResponse) error {
	if !s.connected.Swap(true) {
		s.log.Info("connected to the xDS server", "server", s.server.Addr, "node", s.server.Node)
	}
	if response.GetTypeUrl() != TypeURL {
		err := fmt.Errorf("xds: %s sent %.200q, and not rate limit rules; check the address", s.server.Addr, response.GetTypeUrl())
		s.report(err)
		return err
	}
	err := s.rules.update(response.GetResources())
	s.settle(err)
	return err
}

// settle makes known how a try to load went.
func (s *Source) settle(err error) {
	s.report(err)
	if s.rules.inForce != nil && !s.HasLoaded() {
		close(s.loaded)
	}
}

// report shows a failure, once however often it repeats, or ends it if err is nil.
func (s *Source) report(err error) {
	switch {
	case err == nil:
		s.reported = ""
		s.live.Recover(failureOrigin)
	case err.Error() != s.reported:
		s.reported = err.Error()
		if len(s.rules.inForce) == 0 {
			s.live.FailWithoutRules(failureOrigin, err)
		} else {
			s.live.Fail(failureOrigin, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
