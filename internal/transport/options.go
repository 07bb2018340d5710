// Package transport sets up grpc-go for Envoy's calls, and reads their messages
// in a way that lets the server bound the memory they take.
package transport

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

// streamWindow is how many bytes a peer may send on a stream before they are
// read. It is the least that grpc-go accepts.
const streamWindow = 64 << 10

// maxStreams is the limit for one connection, held calls included. Envoy opens
// another connection when it is reached.
const maxStreams = 1 << 17

// Options returns the settings of the gRPC server.
func Options() []grpc.ServerOption {
	return []grpc.ServerOption{
		// A worker's stack has already grown, until a collection shrinks it, so more
		// workers than the intake lets in only cost time. When all are busy or
		// holding calls, grpc-go starts a goroutine, so no call queues for one.
		grpc.NumStreamWorkers(maxUnstarted),
		// Fixed windows spare the pings that measure the link.
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(16 << 20),
		// A stop waits for handshakes, by default for two minutes.
		grpc.ConnectionTimeout(5 * time.Second),
		// This limits RecvMsg, and so health checks and reflection. It does not limit a [Reader].
		grpc.MaxRecvMsgSize(streamWindow),
		grpc.MaxConcurrentStreams(maxStreams),
		// By default grpc-go hangs up on an Envoy that pings more than once in five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
		Keepalive(0, 0),
	}
}

// Keepalive replaces the option of that name in [Options]. A connection is asked to
// close after maxAge, and cut off when grace has passed too. Zero is never.
func Keepalive(maxAge, grace time.Duration) grpc.ServerOption {
	return grpc.KeepaliveParams(keepalive.ServerParameters{
		// The streams of an Envoy that has vanished must not hold slots past the default max_hold.
		Time:    15 * time.Second,
		Timeout: 10 * time.Second,

		MaxConnectionAge:      maxAge,
		MaxConnectionAgeGrace: grace,
	})
}
