package redistest

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
)

const (
	clusterNodes = 3
	clusterSlots = 16384
)

// Cluster is a Redis Cluster of three primaries.
type Cluster struct {
	Nodes []*Server

	t testing.TB
}

// StartCluster starts the nodes and waits until each of them serves.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	for range clusterNodes {
		// The last argument is the port that nodes use among themselves.
		c.Nodes = append(c.Nodes, Start(t, "--cluster-enabled", "yes",
			"--cluster-port", strconv.Itoa(int(proctest.FreeAddr(t).Port()))))
	}
	c.form()
	return c
}

// URL returns the value for --redis, with the first node as the only seed.
func (c *Cluster) URL() string { return "redis+cluster://" + c.Nodes[0].Addr }

// Kill kills every node.
func (c *Cluster) Kill() {
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// Move kills every node and brings the cluster back, empty, on new ports.
func (c *Cluster) Move() {
	c.t.Helper()
	c.Kill()
	for _, node := range c.Nodes {
		if err := os.Remove(filepath.Join(node.dir, "nodes.conf")); err != nil {
			c.t.Fatal(err)
		}
		node.move()
		node.start()
	}
	c.form()
}

// form shares out the slots and introduces every node to every other, which
// is quicker than leaving that to gossip.
func (c *Cluster) form() {
	c.t.Helper()
	for i, node := range c.Nodes {
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		node.Do("CLUSTER", "ADDSLOTSRANGE", i*clusterSlots/clusterNodes, (i+1)*clusterSlots/clusterNodes-1)
		for _, other := range c.Nodes[:i] {
			host, port := other.hostPort()
			node.Do("CLUSTER", "MEET", host, port, other.args[len(other.args)-1])
		}
	}
	for _, node := range c.Nodes {
		node.awaitReply("cluster_state:ok", "CLUSTER", "INFO")
	}
}
