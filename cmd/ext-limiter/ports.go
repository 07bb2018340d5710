package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ext-limiter/ext-limiter/envoyapi"
)

// ports is the service's listeners.
type ports struct {
	grpc, http, admin net.Listener
	metrics           net.Listener // nil without --metrics
	metricsPath       string
}

func (c *serveCmd) listen() (p ports, err error) {
	p.grpc, err = listenForGRPC(c.GRPC)
	if err != nil {
		return p, err
	}
	p.http, err = listenOn("http", c.HTTP)
	if err != nil {
		return p, err
	}
	p.admin, err = listenOn("admin", c.Admin)
	if err != nil {
		return p, err
	}
	if c.Metrics != "" {
		p.metricsPath = c.MetricsPath
		p.metrics, err = listenOn("metrics", c.Metrics)
	}
	return p, err
}

func listenOn(flag, addr string) (net.Listener, error) {
	remedy := fmt.Sprintf("set --%s or EXT_LIMITER_%s", flag, strings.ToUpper(flag))
	// To net.Listen, an empty address means a random port on every interface.
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("%q is not an address: %s to HOST:PORT or :PORT", addr, remedy)
	}
	l, err := net.Listen("tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use: stop what listens there, or %s to another address", addr, remedy)
	case err != nil:
		return nil, fmt.Errorf("%w: %s to another address", err, remedy)
	}
	return l, nil
}

// addresses returns the real addresses, as keys and values for the log.
func (p ports) addresses() []any {
	list := []any{"grpc", p.grpc.Addr().String(), "http", p.http.Addr().String(), "admin", p.admin.Addr().String()}
	if p.metrics != nil {
		list = append(list, "metrics", p.metrics.Addr().String())
	}
	return list
}

// serve answers on all ports. failed reports a port that stops by itself. stop
// closes them all, and gives the calls under way their grace.
func (p ports) serve(envoyServer *envoyapi.Server, adminHandler http.Handler, log *slog.Logger) (failed <-chan error, stop func(grace time.Duration)) {
	web := httpServer(envoyServer.Handler(), log)
	admin := httpServer(adminHandler, log)
	metrics := httpServer(onlyMonitoring(web.Handler, p.metricsPath), log)
	errs := make(chan error, 4)
	go func() { errs <- envoyServer.Serve(p.grpc) }()
	go func() { errs <- web.Serve(p.http) }()
	go func() { errs <- admin.Serve(p.admin) }()
	if p.metrics != nil {
		go func() { errs <- metrics.Serve(p.metrics) }()
	}

	return errs, func(grace time.Duration) {
		// The extra second is for the refusals of calls that are still held.
		ctx, cancel := context.WithTimeout(context.Background(), grace+time.Second)
		defer cancel()
		var both sync.WaitGroup
		both.Go(func() { envoyServer.Stop(grace) })
		if err := web.Shutdown(ctx); err != nil {
			log.Warn("cut off HTTP requests that outlasted --grace")
		}
		both.Wait()
		admin.Close()
		metrics.Close()
	}
}

// onlyMonitoring is the part of the HTTP port that counts against no limit.
func onlyMonitoring(web http.Handler, metricsPath string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", web)
	mux.Handle("GET /healthcheck", web)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == metricsPath {
			r = r.Clone(r.Context())
			r.URL = &url.URL{Path: "/metrics"}
		}
		mux.ServeHTTP(w, r)
	})
}

func httpServer(handler http.Handler, log *slog.Logger) *http.Server {
	// No write timeout: a held call or a CPU profile takes as long as it takes.
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}
