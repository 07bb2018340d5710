package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/files"
	"github.com/ext-limiter/ext-limiter/descriptors/xds"
	"github.com/ext-limiter/ext-limiter/envoyapi"
)

// defaultRules is the folder that is served if it exists, and no flag says where the rules are.
const defaultRules = "/etc/ext-limiter"

// chooseRules fills in the default folder, where no flag says where the rules are.
func (c *serveCmd) chooseRules() error {
	if c.Rules != "" || c.XDS.Addr != "" {
		return nil
	}
	if _, err := os.Stat(defaultRules); err != nil {
		return errors.New("give --rules or --xds, or put rule files in " + defaultRules)
	}
	c.Rules = defaultRules
	return nil
}

// errStopped is the error of a start-up that a signal ended.
var errStopped = errors.New("stopped while waiting for the first rules")

// ruleSources is where the rules come from. One of the two may be nil.
type ruleSources struct {
	live  *descriptors.Live
	xds   *xds.Source
	files *files.Source
}

// openRules loads the first rules. The server's come first, since the files may refer to them.
func (c *serveCmd) openRules(ctx context.Context, stops <-chan os.Signal, log *slog.Logger) (sources ruleSources, err error) {
	sources.live = descriptors.NewLive(log)
	if c.XDS.Addr != "" {
		sources.xds, err = c.XDS.open(ctx, sources.live, stops, log)
	}
	if err == nil && c.Rules != "" {
		sources.files, err = files.Open(c.Rules, sources.live)
	}
	return sources, err
}

// watchFiles reloads the files when they change, and at each hangup.
func (s ruleSources) watchFiles(ctx context.Context, hangups <-chan os.Signal) {
	if s.files == nil {
		return
	}
	go s.files.Watch(ctx)
	go func() {
		for range hangups {
			s.files.Reload()
		}
	}()
}

// haveCome returns [envoyapi.Config.RulesHaveCome]. That is nil without xDS, since files load before the ports open.
func (s ruleSources) haveCome() func() bool {
	if s.xds == nil {
		return nil
	}
	return s.xds.HasLoaded
}

// requireRulesForReadiness makes the server unready whenever there is no domain, from now until ctx ends.
func (s ruleSources) requireRulesForReadiness(ctx context.Context, server *envoyapi.Server) {
	update := func() <-chan struct{} {
		set, replaced := s.live.Subscribe()
		server.SetHasRules(len(set.Domains()) > 0)
		return replaced
	}
	replaced := update()
	go func() {
		for {
			select {
			case <-replaced:
				replaced = update()
			case <-ctx.Done():
				return
			}
		}
	}()
}
