package envoyapi

import (
	"context"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// healthcheck is the readiness check of the HTTP port.
func (s *Server) healthcheck(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Load() {
		http.Error(w, "stopping", http.StatusServiceUnavailable)
		return
	}
	if s.noRules.Load() {
		http.Error(w, "no rules", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, "OK")
}

// SetHasRules makes every readiness check fail for as long as hasRules is false.
func (s *Server) SetHasRules(hasRules bool) {
	s.noRules.Store(!hasRules)
	serving := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if hasRules {
		serving = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", serving)
	s.health.SetServingStatus("ratelimit", serving)
}

const noRulesYet = "no rules have come from the xDS server yet"

// checkRulesHaveCome fails a call whose rules may be yet to come. An answer of OK
// would admit the request even where Envoy is set to refuse it on a failure.
func (s *Server) checkRulesHaveCome(c *call) error {
	if s.config.RulesHaveCome == nil || c.question.Rules.Domain(c.request.Domain) != nil || s.config.RulesHaveCome() {
		return nil
	}
	return status.Error(codes.Unavailable, noRulesYet)
}

// healthService is gRPC's standard one, except that its watches end when the
// server stops. Otherwise each would hold up the stop for its whole grace.
type healthService struct {
	*health.Server
	stopping <-chan struct{}
}

func (h healthService) Watch(req *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	go func() {
		select {
		case <-h.stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	return h.Server.Watch(req, watchStream{stream, ctx})
}

// watchStream is a stream with another context.
type watchStream struct {
	grpc_health_v1.Health_WatchServer
	ctx context.Context
}

func (w watchStream) Context() context.Context { return w.ctx }
