package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ext-limiter/ext-limiter/tests/load"
)

// server is a program that answers rate limit calls, with its settings.
type server struct {
	name      string
	start     func(*trial) error
	missing   bool // the flags do not say where its binary is
	stateless bool
	filter    filter // by which Envoy asks it
}

// The peers, as targets name them.
const (
	ratelimit       = "ratelimit"
	limitador       = "Limitador in memory"
	limitadorRedis  = "Limitador on Redis"
	limitadorCached = "Limitador, Redis cached"
	grpcFloor       = "grpc-go tuned, fixed reply"
)

// ratelimitServer is envoyproxy/ratelimit at its best. It pipelines calls to
// Redis only in cluster mode, so its Redis is a cluster of one.
func (s *settings) ratelimitServer() server {
	return server{name: ratelimit, missing: s.ratelimit == "", start: func(t *trial) error {
		if err := t.startClusterOfOne(); err != nil {
			return err
		}
		if err := t.write("runtime/config/rules.yaml", t.ruleFile("", nil)); err != nil {
			return err
		}
		env := []string{
			"HOST=" + loopback, "GRPC_HOST=" + loopback, "DEBUG_HOST=" + loopback,
			"PORT=" + freePort(), "GRPC_PORT=" + t.grpcPort, "DEBUG_PORT=" + freePort(),
			"RUNTIME_ROOT=" + t.dir, "RUNTIME_SUBDIRECTORY=runtime", "RUNTIME_WATCH_ROOT=false",
			"USE_STATSD=false", "DISABLE_STATS=true", "GOGC=800",
			"REDIS_SOCKET_TYPE=tcp", "REDIS_TYPE=cluster", "REDIS_URL=" + t.redis.Options().Addr,
			"REDIS_PIPELINE_WINDOW=150us", "REDIS_POOL_SIZE=1",
		}
		if t.refused {
			env = append(env, "LOCAL_CACHE_SIZE_IN_BYTES=1000000") // it holds only spent keys
		}
		if err := t.serve(t.grpcPort, env, s.ratelimit); err != nil {
			return err
		}
		return t.await(t.provesLimit)
	}}
}

// limitadorServer is Limitador with one of its stores, and caches that hold every key.
func (s *settings) limitadorServer(name, store string, options ...string) server {
	return server{name: name, missing: s.limitador == "", start: func(t *trial) error {
		limit := roomy
		if t.refused {
			limit = 1
		}
		var limits []byte
		for i := range t.descriptors {
			limits = fmt.Appendf(limits, `- {namespace: %s, max_value: %d, seconds: 86400, conditions: [], variables: ["descriptors[%d].%s"]}`+"\n",
				domain, limit, i, descriptorKey)
		}
		if err := t.write("rules/limits.yaml", limits); err != nil {
			return err
		}
		args := []string{"--rls-ip", loopback, "--rls-port", t.grpcPort, "--http-ip", loopback, "--http-port", freePort(), "rules/limits.yaml", store}
		if store != "memory" {
			if err := t.startRedis(); err != nil {
				return err
			}
			args = append(args, t.redisURL())
		}
		if err := t.serve(t.grpcPort, nil, s.limitador, append(args, options...)...); err != nil {
			return err
		}
		return t.await(t.provesLimit)
	}}
}

// provesLimit checks that a peer applies its rule, by asking for more than it allows.
func (t *trial) provesLimit() error {
	const hitsAddend = 3
	request := protowire.AppendTag(rateLimitRequest("probe", t.descriptors), hitsAddend, protowire.VarintType)
	o := t.options()
	o.Body, o.Bodies, o.Requests = nil, [][]byte{protowire.AppendVarint(request, roomy+1)}, 1
	return expect(load.Run(o), true)
}

// fixedReplyServer is this program, as a server that decides nothing.
func fixedReplyServer(tuning string) server {
	return server{name: "grpc-go " + tuning + ", fixed reply", stateless: true, start: func(t *trial) error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		return t.serve(t.grpcPort, nil, self, "-fixed-reply", tuning, address(t.grpcPort))
	}}
}

func (t *trial) startRedis(args ...string) error {
	port := freePort()
	t.redis = redis.NewClient(&redis.Options{Addr: address(port)})
	return t.serve(port, nil, "redis-server", append([]string{"--bind", loopback, "--port", port, "--save", ""}, args...)...)
}

func (t *trial) redisURL() string { return "redis://" + t.redis.Options().Addr }

func (t *trial) startClusterOfOne() error {
	if err := t.startRedis("--cluster-enabled", "yes", "--cluster-port", freePort(), "--cluster-announce-ip", loopback); err != nil {
		return err
	}
	if err := t.redis.Do(t.ctx, "CLUSTER", "ADDSLOTSRANGE", 0, 16383).Err(); err != nil {
		return err
	}
	return t.await(func() error {
		if info := t.redis.ClusterInfo(t.ctx); !strings.Contains(info.Val(), "cluster_state:ok") {
			return errors.Join(errors.New("the Redis cluster does not serve"), info.Err())
		}
		return nil
	})
}

// redisCommands returns how many commands Redis has run, those in scripts included.
func (t *trial) redisCommands() (float64, error) {
	stats, err := t.redis.Info(t.ctx, "stats").Result()
	if err != nil {
		return 0, err
	}
	return number(stats, "total_commands_processed")
}
