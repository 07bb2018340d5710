package envoyapi

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/certs"
	"github.com/ext-limiter/ext-limiter/internal/decision"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
	"github.com/ext-limiter/ext-limiter/internal/tracing"
	"github.com/ext-limiter/ext-limiter/internal/transport"
)

// DefaultMaxHeld is how many calls may wait at once unless [Config] says otherwise.
const DefaultMaxHeld = 20_000

// Config is what a [Server] works with.
type Config struct {
	Rules    func() *descriptors.Set // the rules in force; asked once per call
	Engine   *engine.Engine
	Activity *activity.Recorder
	Metrics  *metrics.Metrics
	Log      *slog.Logger
	Tracer   *tracing.Tracer // nil sends no spans

	TLS     *tls.Config // for gRPC; nil is cleartext
	Shadow  bool        // decide and report, but never refuse or hold
	MaxHeld int         // past this many waiting calls, the longest queue gives way; default DefaultMaxHeld

	// MessageMemory is how many bytes the messages in flight may take. A call that
	// does not fit is refused. See [MessageMemory], which also gives the default.
	MessageMemory int64

	QuotaMode bool // see [decision.Decider]
	Extras    Extras

	// A gRPC connection is asked to close after MaxConnectionAge, and cut off MaxConnectionGrace later. Zero is never.
	MaxConnectionAge, MaxConnectionGrace time.Duration

	// RulesHaveCome, if set, is false until the first rules arrive. Rate limit calls for an unknown domain fail meanwhile.
	RulesHaveCome func() bool
}

// Server answers all the protocols: gRPC through [Server.Serve], HTTP through [Server.Handler].
type Server struct {
	config    Config
	decider   decision.Decider
	protocols protocols

	intake *transport.Intake
	grpc   *grpc.Server
	health *health.Server

	calls       sync.Pool // of *call
	held        heldCalls
	memory      budgets
	configWatch configWatch
	sources     descriptors.SourceWatch
	quotaLoop   func() *quotaLoop // starts it on first use

	lateWarning, abandonedWarning, unlistedHostWarning sync.Once

	noRules   atomic.Bool // see SetHasRules
	draining  atomic.Bool
	stopping  chan struct{} // closed when Stop begins: access log streams and health watches must end
	graceOver chan struct{} // closed when Stop's grace is over: whatever still waits must answer
}

// New returns a server that is ready, and listens nowhere yet.
func New(config Config) *Server {
	config.MaxHeld = cmp.Or(config.MaxHeld, DefaultMaxHeld)
	config.MessageMemory = cmp.Or(config.MessageMemory, maxMessageMemory)
	intake := new(transport.Intake)
	options := append(transport.Options(), intake.Option(),
		grpc.ForceServerCodecV2(wire.Codec()), transport.Keepalive(config.MaxConnectionAge, config.MaxConnectionGrace))
	if config.TLS != nil {
		options = append(options, grpc.Creds(certs.Credentials(config.TLS, config.Log)))
	}
	s := &Server{
		config:    config,
		decider:   decision.Decider{Engine: config.Engine, Shadow: config.Shadow, QuotaMode: config.QuotaMode},
		protocols: newProtocols(config.Metrics),
		intake:    intake,
		grpc:      grpc.NewServer(options...),
		health:    health.NewServer(),
		calls:     sync.Pool{New: func() any { return new(call) }},
		held:      heldCalls{limit: int64(config.MaxHeld), queues: map[engine.Key]*heldQueue{}},
		memory:    newBudgets(config.MessageMemory),
		stopping:  make(chan struct{}),
		graceOver: make(chan struct{}),
	}
	config.Metrics.DeclareWiringFaults(outcomesMissing, outcomesLate, queuePastTimeout, slotsExpired, unsupportedSetting, ruleSkipped, badForwarding)
	config.Metrics.DeclareWiringFaults(quotaRuleUnsupported, quotaLimitTooSmall, quotaTooManyBuckets, quotaBadBucketID)
	s.quotaLoop = sync.OnceValue(s.startQuotaLoop)

	s.register("envoy.service.ratelimit.v3.RateLimitService", s.unary(&s.protocols.rateLimit, s.answerRateLimit),
		grpc.StreamDesc{StreamName: "ShouldRateLimit"})
	s.register("envoy.service.auth.v3.Authorization", s.unary(&s.protocols.extAuthz, s.answerCheck),
		grpc.StreamDesc{StreamName: "Check"})
	s.register("envoy.service.ext_proc.v3.ExternalProcessor", s.process,
		grpc.StreamDesc{StreamName: "Process", ClientStreams: true, ServerStreams: true})
	s.register("envoy.service.accesslog.v3.AccessLogService", s.streamAccessLogs,
		grpc.StreamDesc{StreamName: "StreamAccessLogs", ClientStreams: true})
	s.register("envoy.service.rate_limit_quota.v3.RateLimitQuotaService", s.streamQuotas,
		grpc.StreamDesc{StreamName: "StreamRateLimitQuotas", ClientStreams: true, ServerStreams: true})

	s.health.SetServingStatus("ratelimit", grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(s.grpc, healthService{s.health, s.stopping})
	reflection.Register(s.grpc)
	return s
}

// register adds a gRPC service of one method. A unary method is a stream that streams neither way.
func (s *Server) register(service string, handle func(grpc.ServerStream) error, method grpc.StreamDesc) {
	method.Handler = func(_ any, stream grpc.ServerStream) (err error) {
		defer s.recoverCall(func(message string) { err = status.Error(codes.Internal, message) })
		s.intake.Begin(stream)
		return handle(stream)
	}
	s.grpc.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{method}}, nil)
}

// recoverCall, when deferred, makes a panic fail only its own call. fail tells the caller.
func (s *Server) recoverCall(fail func(message string)) {
	if cause := recover(); cause != nil {
		s.config.Log.Error("a call panicked; this is a bug in ext-limiter", "cause", cause, "stack", string(debug.Stack()))
		fail("ext-limiter failed on this call; its log has the cause")
	}
}

// Serve answers gRPC on l until Stop.
func (s *Server) Serve(l net.Listener) error { return s.grpc.Serve(s.intake.Listen(l)) }

// Handler serves POST /json, /check, GET /healthcheck and GET /metrics.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.config.Metrics.Handler())
	mux.HandleFunc("GET /healthcheck", s.healthcheck)
	if s.config.TLS != nil && s.config.TLS.ClientAuth == tls.RequireAndVerifyClientCert {
		off := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "/json and /check are off, because the gRPC port demands client certificates", http.StatusNotFound)
		})
		mux.Handle("/json", off)
		return routeCheck(off, mux)
	}
	mux.Handle("POST /json", http.NewCrossOriginProtection().Handler(http.HandlerFunc(s.serveJSON)))
	return routeCheck(http.HandlerFunc(s.serveCheck), mux)
}

// Drain fails every readiness check from now on. Calls are still answered.
func (s *Server) Drain() {
	s.draining.Store(true)
	s.health.Shutdown()
}

// Stop closes the gRPC listeners, ends open streams and returns when the calls
// under way have their answers. A call still held after grace is refused.
func (s *Server) Stop(grace time.Duration) {
	s.Drain()
	close(s.stopping)
	time.AfterFunc(grace, func() { close(s.graceOver) })
	// Only a peer that has stalled, or left a reflection stream open, stays longer.
	cutOff := time.AfterFunc(grace+time.Second, s.grpc.Stop)
	defer cutOff.Stop()
	s.grpc.GracefulStop()
}
