package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/ext-limiter/ext-limiter/envoyapi"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/certs"
	"github.com/ext-limiter/ext-limiter/internal/gctune"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

type serveCmd struct {
	Rules  string `placeholder:"PATH" help:"A rule file, or a folder of them. Saved changes apply without a restart. Without --xds, the default is /etc/ext-limiter."`
	Shadow bool   `help:"Count and report what the rules would do, but never refuse or delay a call."`
	State  string `placeholder:"PATH" help:"The file that keeps counts across restarts, or off. By default it is under $$XDG_STATE_HOME/ext-limiter. With --redis, the default file is used only for counts that Redis does not keep."`

	GRPC    string `name:"grpc" default:":8081" group:"Ports" help:"Address for Envoy's gRPC calls: HOST:PORT or unix:///PATH."`
	HTTP    string `name:"http" default:":8080" group:"Ports" help:"Address for /json, /check, /healthcheck and /metrics."`
	Admin   string `default:"127.0.0.1:6070" group:"Ports" help:"Address for the status page, the admin API and pprof. Keep it private: it shows callers' values."`
	Metrics string `placeholder:"ADDR" group:"Ports" help:"An extra address that serves only /metrics and /healthcheck."`

	MetricsPath     string        `default:"/metrics" group:"Ports" help:"The path of the metrics on the --metrics address."`
	GRPCMaxAge      time.Duration `name:"grpc-max-age" group:"Ports" help:"Ask Envoy to reconnect after this long, so that new replicas get traffic. By default, never."`
	GRPCMaxAgeGrace time.Duration `name:"grpc-max-age-grace" group:"Ports" help:"Close a connection that is still open this long after --grpc-max-age."`

	AdminToken adminToken `placeholder:"TOKEN" group:"Ports" help:"Require this token on the admin port. Without one, only clients on loopback can change anything. Prefer the variable, since ps shows flags."`

	Redis redisFlags `embed:"" group:"Redis, which replicas share"`
	XDS   xdsFlags   `embed:"" group:"Rules over xDS"`

	TLSCert      string   `name:"tls-cert" placeholder:"FILE" group:"TLS on the gRPC port" help:"The certificate chain, in PEM. The three TLS files are read again when they change."`
	TLSKey       string   `name:"tls-key" placeholder:"FILE" group:"TLS on the gRPC port" help:"The private key of that certificate, in PEM."`
	TLSClientCA  string   `name:"tls-client-ca" placeholder:"FILE" group:"TLS on the gRPC port" help:"Require client certificates from these CAs, in PEM. This turns /json and /check off."`
	TLSClientSAN []string `name:"tls-client-san" placeholder:"NAME" group:"TLS on the gRPC port" help:"Accept only client certificates that are valid for one of these host names or URIs."`

	MaxKeys int  `default:"${max_keys}" group:"Limits" help:"How many keys to keep in memory. A key is one count, such as that of one user under one rule. When memory is full, the least important keys are evicted."`
	MaxHeld *int `placeholder:"N" group:"Limits" help:"How many calls may wait in queues at once. Past this, calls in the longest queue are refused. The default is ${max_held}, or fewer under a low memory limit."`

	Drain time.Duration `default:"2s" group:"Stopping" help:"How long to keep answering after a stop signal, while readiness checks fail."`
	Grace time.Duration `default:"10s" group:"Stopping" help:"How long calls in progress get to finish after that."`

	LogFormat string     `default:"text" enum:"text,json,ratelimit-json" group:"Log" help:"One of text, json and ratelimit-json. The last has the JSON keys of envoyproxy/ratelimit."`
	LogLevel  slog.Level `default:"info" group:"Log" help:"One of debug, info, warn and error."`

	Tracing   tracingFlags   `embed:"" group:"Traces"`
	Ratelimit ratelimitFlags `embed:"" group:"Compatibility with envoyproxy/ratelimit"`

	notes []slog.Record // what to log about envoyproxy/ratelimit's environment variables
}

func (*serveCmd) Help() string {
	return `SIGHUP reloads the rule files. SIGTERM or SIGINT stops the service gracefully: it answers the calls in progress and saves the counts. A second signal ends it at once.

Examples:

	ext-limiter serve --rules rules/
	ext-limiter serve --rules rules/ --shadow --log-format json
	EXT_LIMITER_REDIS=redis://redis:6379 ext-limiter serve --rules rules/`
}

func (c *serveCmd) Validate() error {
	if err := c.AdminToken.check(); err != nil {
		return err
	}
	switch {
	case c.MaxKeys < 1 || c.MaxHeld != nil && *c.MaxHeld < 1:
		return errors.New("--max-keys and --max-held must be at least 1")
	case c.Drain < 0 || c.Grace < 0:
		return errors.New("--drain and --grace cannot be negative")
	case c.GRPCMaxAge < 0 || c.GRPCMaxAgeGrace < 0:
		return errors.New("--grpc-max-age and --grpc-max-age-grace cannot be negative")
	case !strings.HasPrefix(c.MetricsPath, "/"):
		return errors.New("--metrics-path must start with /")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("give both --tls-cert and --tls-key, or neither")
	case c.TLSClientCA != "" && c.TLSCert == "":
		return errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	case len(c.TLSClientSAN) > 0 && c.TLSClientCA == "":
		return errors.New("--tls-client-san needs --tls-client-ca")
	}
	return c.chooseRules()
}

func (c *serveCmd) Run() (err error) {
	// Catch these signals before anything else, since by default they end the process.
	hangups := make(chan os.Signal, 1)
	stops := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(stops, syscall.SIGTERM, os.Interrupt)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	log := c.logger()
	logNotes(ctx, log, c.notes)
	memory := gctune.Start(ctx, log)

	// Report a bad URL before waiting for rules, or binding a port.
	statsd, err := c.Ratelimit.statsdServer()
	if err != nil {
		return err
	}
	redis, err := c.Redis.open(log)
	if err != nil {
		return err
	}
	sources, err := c.openRules(ctx, stops, log)
	if err != nil {
		return err
	}
	rules := sources.live
	tlsConfig, err := c.tlsConfig(log)
	if err != nil {
		return err
	}
	ports, err := c.listen()
	if err != nil {
		return err
	}
	tracer := c.Tracing.start(ctx, log)
	if tracer != nil {
		defer tracer.Stop() // after the counts are safe
	}
	store, err := c.openStorage(ctx, redis, rules, memory, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.close()) }()

	hits := c.Ratelimit.newHits()
	recorder := activity.New(activity.Config{Rules: rules.Current, Engine: store.engine, Shadow: c.Shadow, Hits: hits})
	go recorder.Run(ctx)
	meter := metrics.New(metrics.Config{Rules: rules, Engine: store.engine, Activity: recorder})
	meter.Register(store.metrics()...)
	if tracer != nil {
		meter.Register(tracer.Collector())
	}
	if sources.xds != nil {
		meter.WatchXDS(sources.xds.Connected)
	}
	stopStats := c.Ratelimit.startStats(statsd, hits, rules, recorder, meter, log)
	defer stopStats()
	sources.watchFiles(ctx, hangups)

	envoyServer := envoyapi.New(envoyapi.Config{
		Rules: rules.Current, Engine: store.engine, Activity: recorder, Metrics: meter, Log: log, Tracer: tracer,
		TLS: tlsConfig, Shadow: c.Shadow, MaxHeld: c.maxHeld(memory),
		MessageMemory: envoyapi.MessageMemory(int64(memory)),
		QuotaMode:     c.Ratelimit.QuotaMode, Extras: c.Ratelimit.extras(), RulesHaveCome: sources.haveCome(),
		MaxConnectionAge: c.GRPCMaxAge, MaxConnectionGrace: c.GRPCMaxAgeGrace,
	})
	if c.Ratelimit.ReadyNeedsRules {
		sources.requireRulesForReadiness(ctx, envoyServer)
	}
	failed, stop := ports.serve(envoyServer, c.adminHandler(rules, store, recorder, log), log)
	log.With(ports.addresses()...).Info("serving", "version", buildVersion(), "rules", rules.Current().Len(), "shadow", c.Shadow)

	select {
	case err = <-failed:
	case <-stops:
		signal.Stop(stops)
		store.state.stopping()
		log.Info("stopping", "drain", c.Drain)
		envoyServer.Drain()
		time.Sleep(c.Drain)
	}
	stop(c.Grace)
	return err
}

func (c *serveCmd) maxHeld(memory gctune.Limit) int {
	if c.MaxHeld != nil {
		return *c.MaxHeld
	}
	return min(envoyapi.DefaultMaxHeld, memory.HeldCalls())
}

func (c *serveCmd) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "ratelimit-json" {
		options.ReplaceAttr = ratelimitLogKeys
	}
	if c.LogFormat != "text" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// tlsConfig returns nil for cleartext.
func (c *serveCmd) tlsConfig(log *slog.Logger) (*tls.Config, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	config, err := certs.Open(certs.Files{Cert: c.TLSCert, Key: c.TLSKey, ClientCA: c.TLSClientCA, ClientNames: c.TLSClientSAN}, log)
	if err != nil {
		return nil, fmt.Errorf("%w; check the --tls-* flags", err)
	}
	return config, nil
}
