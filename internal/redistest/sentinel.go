package redistest

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

const masterName = "limits"

// Sentinel is a primary and its replica, watched by one Redis Sentinel that
// promotes the replica about two seconds after the primary stops answering.
type Sentinel struct {
	Primary, Replica *Server // as they were at the start
	Watcher          *Server
}

// StartPair starts a primary, and a replica that has caught up with it.
func StartPair(t testing.TB) (primary, replica *Server) {
	t.Helper()
	primary = Start(t, "--repl-diskless-sync", "no") // diskless sync waits for more replicas
	replica = Start(t, "--repl-diskless-sync", "no")
	replica.Follow(primary)
	replica.awaitReply("master_link_status:up", "INFO", "replication")
	return primary, replica
}

// Follow makes the server a replica of primary. Its clients stay connected.
func (s *Server) Follow(primary *Server) {
	s.t.Helper()
	host, port := primary.hostPort()
	s.Do("REPLICAOF", host, port)
}

// StartSentinel starts the three servers and waits until a failover could succeed.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Watcher: Start(t, "--sentinel")}
	s.Primary, s.Replica = StartPair(t)
	host, port := s.Primary.hostPort()
	s.Watcher.Do("SENTINEL", "MONITOR", masterName, host, port, 1)
	s.Watcher.Do("SENTINEL", "SET", masterName, "down-after-milliseconds", 1500, "failover-timeout", 2000)

	client := redis.NewSentinelClient(&redis.Options{Addr: s.Watcher.Addr})
	defer client.Close()
	s.Watcher.Await("Sentinel to find the replica", func() bool {
		replicas := client.Replicas(t.Context(), masterName).Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	return s
}

// URL returns the value for --redis.
func (s *Sentinel) URL() string {
	return "redis+sentinel://" + s.Watcher.Addr + "/?master_name=" + masterName
}

// SetQuorum sets how many Sentinels must agree to a failover. Above 1, none happens.
func (s *Sentinel) SetQuorum(n int) { s.Watcher.Do("SENTINEL", "SET", masterName, "quorum", n) }

// AwaitFailover waits until Sentinel has made the replica the primary.
func (s *Sentinel) AwaitFailover() {
	s.Watcher.t.Helper()
	s.Watcher.AwaitLog("+switch-master")
}
