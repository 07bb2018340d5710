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
	Rules  string `placeholder:"PATH" help:"A rule file, or a folder of them. Changes apply as they are saved. Without --xds, the default is /etc/ext-limiter."`
	Shadow bool   `help:"Decide and report, but never refuse or hold a call."`
	State  string `placeholder:"PATH" help:"The file that keeps counts across restarts, or off. The default is a file under $$XDG_STATE_HOME/ext-limiter, which --redis mostly makes unnecessary."`

	GRPC    string `name:"grpc" default:":8081" group:"Ports" help:"Address for Envoy's calls, or unix:///PATH."`
	HTTP    string `name:"http" default:":8080" group:"Ports" help:"Address for /json, /healthcheck and /metrics."`
	Admin   string `default:"127.0.0.1:6070" group:"Ports" help:"Address for the admin API, the status page, explain and pprof. It shows callers' values."`
	Metrics string `placeholder:"ADDR" group:"Ports" help:"A further address, for only /metrics and /healthcheck."`

	MetricsPath     string        `default:"/metrics" group:"Ports" help:"Where that further address has the metrics."`
	GRPCMaxAge      time.Duration `name:"grpc-max-age" group:"Ports" help:"Ask Envoy to reconnect after this long, which spreads it over new replicas."`
	GRPCMaxAgeGrace time.Duration `name:"grpc-max-age-grace" group:"Ports" help:"Cut off a connection that stays this much longer."`

	AdminToken adminToken `placeholder:"TOKEN" group:"Ports" help:"Demand this token on the admin port. Without one, only loopback may change anything. Use the variable."`

	Redis redisFlags `embed:"" group:"Replicas"`
	XDS   xdsFlags   `embed:"" group:"Rules from a control plane"`

	TLSCert      string   `name:"tls-cert" placeholder:"FILE" group:"TLS on the gRPC port" help:"PEM certificate chain. All three files may rotate."`
	TLSKey       string   `name:"tls-key" placeholder:"FILE" group:"TLS on the gRPC port" help:"PEM private key."`
	TLSClientCA  string   `name:"tls-client-ca" placeholder:"FILE" group:"TLS on the gRPC port" help:"Demand client certificates signed by these PEM authorities. Turns /json off."`
	TLSClientSAN []string `name:"tls-client-san" placeholder:"NAME" group:"TLS on the gRPC port" help:"Let in only clients whose certificate has one of these DNS or URI names."`

	MaxKeys int  `default:"${max_keys}" group:"Limits" help:"Most keys kept in memory. Past it, those that matter least are forgotten."`
	MaxHeld *int `placeholder:"N" group:"Limits" help:"Most calls waiting at once. Past it, a call that would wait is refused. The default is ${max_held}, or as many as fit the memory limit."`

	Drain time.Duration `default:"2s" group:"Stopping" help:"How long readiness fails, with calls still answered, before the ports close."`
	Grace time.Duration `default:"10s" group:"Stopping" help:"How long calls under way then get to finish."`

	LogFormat string     `default:"text" enum:"text,json,ratelimit-json" group:"Log" help:"One of text, json and ratelimit-json, which has the keys of envoyproxy/ratelimit."`
	LogLevel  slog.Level `default:"info" group:"Log" help:"One of debug, info, warn and error."`

	Tracing   tracingFlags   `embed:"" group:"Traces"`
	Ratelimit ratelimitFlags `embed:"" group:"As envoyproxy/ratelimit"`

	notes []slog.Record // what to log about envoyproxy/ratelimit's environment variables
}

func (*serveCmd) Help() string {
	return `SIGHUP reloads the rules. SIGTERM or SIGINT stops the service with no call or count lost; a second one ends it at once.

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
	hangups, stops := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(stops, syscall.SIGTERM, os.Interrupt)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	log := c.logger()
	logNotes(ctx, log, c.notes)
	memory := gctune.Start(ctx, log)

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
	store, err := c.openStorage(ctx, rules, memory, log)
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
	stopStats, err := c.Ratelimit.startStats(hits, rules, recorder, meter, log)
	if err != nil {
		return err
	}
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
		sources.tieReadiness(ctx, envoyServer)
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
