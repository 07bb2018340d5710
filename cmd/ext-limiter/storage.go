package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/engine/mirror"
	"github.com/ext-limiter/ext-limiter/internal/adminapi"
	"github.com/ext-limiter/ext-limiter/internal/changes"
	"github.com/ext-limiter/ext-limiter/internal/gctune"
	"github.com/ext-limiter/ext-limiter/internal/statefile"
)

// storage is the counts and the operators' changes, with the places that keep them.
type storage struct {
	engine  *engine.Engine
	changes *changes.Store
	redis   *mirror.Store // nil without --redis
	state   state

	stopPolling, stopEngine func()
}

// openStorage returns when the state file is loaded, and Redis has been tried once.
func (c *serveCmd) openStorage(ctx context.Context, redis *mirror.Store, rules *descriptors.Live, memory gctune.Limit, log *slog.Logger) (_ *storage, err error) {
	s := &storage{redis: redis}
	config := engine.Config{MaxKeys: c.MaxKeys, Log: log}
	if redis != nil {
		config.Store = redis
	}
	s.engine = engine.New(config)
	memory.Bound(ctx, gctune.Counts{Bytes: func() int64 { return s.engine.Stats().Bytes }, SetMaxBytes: s.engine.SetMaxBytes}, log)
	s.changes = changes.New(changes.Config{Redis: s.redis, Engine: s.engine, Log: log, Apply: adminapi.ApplyTo(rules)})
	s.state, err = c.openState(rules.Current(), log, s.changes.Section(), statefile.Counts(s.engine, time.Now))
	if err != nil {
		return nil, err
	}
	go s.state.warnIfUnusable(ctx, rules, log)

	s.stopEngine = s.engine.Start()
	ctx, s.stopPolling = context.WithCancel(ctx)
	s.changes.Start(ctx)
	return s, nil
}

func (s *storage) metrics() []prometheus.Collector {
	if s.redis == nil {
		return s.state.metrics()
	}
	return append(s.state.metrics(), s.changes.Collector())
}

// redisAddress is empty without Redis.
func (s *storage) redisAddress() string {
	if s.redis == nil {
		return ""
	}
	return s.redis.String()
}

// close tells Redis what was spent, and saves the state file. Call it after the ports have stopped.
func (s *storage) close() error {
	s.stopPolling()
	s.stopEngine()
	if s.redis != nil {
		defer s.redis.Close()
	}
	return s.state.close()
}
