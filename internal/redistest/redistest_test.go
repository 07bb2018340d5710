package redistest

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestRestartForgets(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Do("SET", "k", "v")
	s.Restart()
	if n, err := s.Client().DBSize(t.Context()).Result(); n != 0 || err != nil {
		t.Errorf("after a restart: %d keys, %v", n, err)
	}
}

func TestSentinelPromotesTheReplica(t *testing.T) {
	t.Parallel()
	s := StartSentinel(t)
	s.Primary.Kill()
	s.AwaitFailover()
	s.Replica.Do("SET", "k", "v")
}

func TestClusterServesAfterAMove(t *testing.T) {
	t.Parallel()
	c := StartCluster(t)
	before := c.URL()
	c.Move()
	if c.URL() == before {
		t.Errorf("still at %s", before)
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.Nodes[0].Addr}})
	defer client.Close()
	for _, key := range []string{"a", "b", "c"} { // one for each node
		if err := client.Incr(t.Context(), key).Err(); err != nil {
			t.Error(err)
		}
	}
}
