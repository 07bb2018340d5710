package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ext-limiter/ext-limiter/envoyapi"
)

// ports is the service's three listeners.
type ports struct{ grpc, http, admin net.Listener }

func listen(grpcAddr, httpAddr, adminAddr string) (p ports, err error) {
	if p.grpc, err = listenOn("grpc", grpcAddr); err != nil {
		return p, err
	}
	if p.http, err = listenOn("http", httpAddr); err != nil {
		return p, err
	}
	p.admin, err = listenOn("admin", adminAddr)
	return p, err
}

func listenOn(flag, addr string) (net.Listener, error) {
	mend := fmt.Sprintf("set --%s or EXT_LIMITER_%s", flag, strings.ToUpper(flag))
	// To net.Listen, an empty address means a random port on every interface.
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("%q is not an address: %s to HOST:PORT or :PORT", addr, mend)
	}
	l, err := net.Listen("tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use: stop what listens there, or %s to another address", addr, mend)
	case err != nil:
		return nil, fmt.Errorf("%w: %s to another address", err, mend)
	}
	return l, nil
}

// serve answers on all ports. failed reports a port that stops by itself. stop
// closes them all, and gives the calls under way their grace.
func (p ports) serve(doors *envoyapi.Server, pages http.Handler, log *slog.Logger) (failed <-chan error, stop func(grace time.Duration)) {
	web, admin := httpServer(doors.Handler(), log), httpServer(pages, log)
	errs := make(chan error, 3)
	go func() { errs <- doors.Serve(p.grpc) }()
	go func() { errs <- web.Serve(p.http) }()
	go func() { errs <- admin.Serve(p.admin) }()

	return errs, func(grace time.Duration) {
		// The extra second is for the refusals of calls that are still held.
		ctx, cancel := context.WithTimeout(context.Background(), grace+time.Second)
		defer cancel()
		var both sync.WaitGroup
		both.Go(func() { doors.Stop(grace) })
		if err := web.Shutdown(ctx); err != nil {
			log.Warn("cut off HTTP requests that outlasted --grace")
		}
		both.Wait()
		admin.Close()
	}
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
