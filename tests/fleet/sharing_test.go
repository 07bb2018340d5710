package fleet

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/load"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestFleetAdmitsExactlyASmallLimit(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, fleetRules, redistest.Start(t).URL())
	for range 5 {
		f.wantExact()
	}
	var pinned int
	f.whileShared(func(value string) { pinned = rig.Offer(t, f.replicas[:1], 60, "7="+value) })
	if pinned != 7 {
		t.Errorf("one replica of three admitted %d of a limit of 7", pinned)
	}
}

func TestTwoReplicasAdmitFiftyOfFiveHundred(t *testing.T) {
	t.Parallel()
	if got := startFleet(t, 2, fleetRules, redistest.Start(t).URL()).admitted(250, "50"); got != 50 {
		t.Errorf("admitted %d", got)
	}
}

func TestFleetReachesALargeLimit(t *testing.T) {
	f := startFleet(t, 3, fleetRules, redistest.Start(t).URL())
	for name, busy := range map[string][]*rig.Limiter{"spread": f.replicas, "pinned": f.replicas[:1]} {
		var got int
		f.whileShared(func(value string) { got = rig.Offer(t, busy, 21_000/len(busy), "20000="+value) })
		t.Logf("%s: admitted %d", name, got)
		if got < 19_800 || got > 20_000 {
			t.Errorf("%s: want 99%% to 100%% of 20000", name)
		}
	}
}

func TestKilledReplicaCausesNoOvershoot(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 2, fleetRules, redistest.Start(t).URL())
	victim, survivor := f.replicas[0], f.replicas[1]

	// The kill comes in full flow, when the replica holds a lease.
	var replies atomic.Int64
	hot := rig.Burst(victim, 20_000, "20000=acme")
	hot.OnReply = func(load.Reply) {
		if replies.Add(1) == 3000 {
			victim.Kill()
		}
	}
	spent := int(load.Run(hot).OK)
	left := rig.Dial(t, survivor).Remaining("20000=acme")
	t.Logf("%d hits went with the replica", 20_000-spent-left)
	if spent < 3000 || spent+left > 20_000 {
		t.Errorf("the killed replica admitted %d, and %d are left of 20000", spent, left)
	}
	if c := f.callers[1]; !c.AdmitsHits(left, "20000=acme") || c.Admits("20000=acme") {
		t.Errorf("the survivor does not admit exactly the %d that are left", left)
	}
}

func TestStoppedReplicaHandsItsLeaseBack(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 2, fleetRules, redistest.Start(t).URL())
	spent := rig.Offer(t, f.replicas[:1], 3000, "20000=acme")
	if code := f.replicas[0].Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if left := f.callers[1].Remaining("20000=acme"); spent+left != 20_000 {
		t.Errorf("%d spent and %d left of 20000", spent, left)
	}
}

func TestMirrorConvergesAndLocalStaysApart(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 2, fleetRules, redistest.Start(t).URL())
	f.callers[0].Spend(60, "100-mirror=acme", "100-local=acme")
	rig.Eventually(t, "the other replica to see the spending", func() bool {
		return f.callers[1].Remaining("100-mirror=acme") == 40
	})
	if got := f.callers[1].Remaining("100-local=acme"); got != 100 {
		t.Errorf("share: local left the other replica %d of 100", got)
	}
}

func TestClusterKeepsRequestsAllOrNothing(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	f := startFleet(t, 3, fleetRules, cluster.URL())

	var verdicts [3]bool
	f.whileShared(func(v string) {
		for i, c := range f.callers {
			verdicts[i] = c.Admits("2a="+v, "2b="+v, "2c="+v)
		}
	})
	if verdicts != [3]bool{true, true, false} {
		t.Errorf("three descriptors at a limit of 2: admitted %v", verdicts)
	}

	siblings := func(value string, n int) (descriptors []string) {
		for i := range n {
			descriptors = append(descriptors, fmt.Sprintf("100={%s}%d", value, i))
		}
		return descriptors
	}
	var admitted int
	var roomy []string
	f.whileShared(func(v string) {
		roomy = siblings(v, 4)
		admitted = rig.Offer(t, f.replicas, 10, append(roomy, "7="+v)...)
	})
	if admitted != 7 {
		t.Errorf("admitted %d of a limit of 7", admitted)
	}
	for _, d := range roomy {
		rig.Eventually(t, "refused calls to have cost "+d+" nothing", func() bool { return f.callers[0].Remaining(d) == 93 })
	}

	// Braces in a value must not steer keys to one node.
	for _, node := range cluster.Nodes {
		node.Do("FLUSHALL")
	}
	f.whileShared(func(v string) { f.callers[0].Spend(1, siblings(v, 40)...) })
	for _, node := range cluster.Nodes {
		if n := node.Client().DBSize(t.Context()).Val(); n <= 2 { // two may be the heartbeat's
			t.Errorf("node %s holds %d keys", node.Addr, n)
		}
	}
}

func TestEveryKeyHasThePrefixAndExpires(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	rules := rig.TenantRules("flow: [{limit: 9, per: 1h}, {limit: 9, burst: 9, per: 1h}, {concurrency: 9}]\n    degrade: [{error_count: 1}]")
	l := rig.StartLimiter(t, rules, "--redis", server.URL(), "--redis-prefix", "team-a")
	l.AwaitMetric(1, "ext_limiter_redis_up")
	envoy, _ := rig.BehindEnvoy(t, l)
	rig.Eventually(t, "the breaker to open", func() bool {
		return envoy.Get("/", rig.StatusHeader, "500").Status != 500
	})

	client := server.Client()
	keys := client.Keys(t.Context(), "*").Val()
	if prefixed := client.Keys(t.Context(), "team-a*").Val(); len(keys) < 4 || len(prefixed) < len(keys) {
		t.Errorf("of the keys %q, these have the prefix: %q", keys, prefixed)
	}
	for _, key := range keys {
		if client.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%q never expires", key)
		}
	}
}
