package changes

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestOverridesReachOtherReplicasOnEveryShape(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) string{
		"a user with the least rights": func(t testing.TB) string {
			server := redistest.Start(t)
			server.Do("ACL", "SETUSER", "limiter", "on", ">word", "~ext-limiter:*", "+eval", "+evalsha", "+time", "+mget", "+exists", "+set", "+setex", "+del")
			return "redis://limiter:word@" + server.Addr
		},
		"sentinel":                    func(t testing.TB) string { return redistest.StartSentinel(t).URL() },
		"cluster":                     func(t testing.TB) string { return redistest.StartCluster(t).URL() },
		"twemproxy without hash tags": func(t testing.TB) string { return redistest.StartTwemproxy(t, false).URL() },
		"Envoy without hash tags":     func(t testing.TB) string { return redistest.StartEnvoyProxy(t, rig.EnvoyBinary(), false).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			a, b := newReplica(t, url), newReplica(t, url)
			a.block("user=ann", "user=bob", "user=cy")
			b.unblock("user=bob")
			b.block("user=di")
			a.polled().want("user=ann", "user=cy", "user=di")
			newReplica(t, url).polled().want("user=ann", "user=cy", "user=di")
		})
	}
}

func TestChangesMadeAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	replicas := []*replica{newReplica(t, url), newReplica(t, url), newReplica(t, url)}
	var all []string
	var writers sync.WaitGroup
	for i, r := range replicas {
		var own []string
		for n := range 30 {
			own = append(own, fmt.Sprintf("user=%d-%d", i, n))
		}
		all = append(all, own...)
		writers.Go(func() { r.block(own...) })
	}
	writers.Wait()
	// A new replica looks first, since the others would put back what was lost.
	newReplica(t, url).polled().want(all...)
}

func TestAnEmptyRedisGetsBackTheOverridesButNoneThatEnded(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	current, outdated := newReplica(t, server.URL()), newReplica(t, server.URL())
	current.block("user=ann", "user=bob")
	outdated.polled()
	current.unblock("user=bob")
	current.block("user=cy")

	server.Restart()
	outdated.polled()
	current.polled().want("user=ann", "user=cy")
	outdated.polled().want("user=ann", "user=cy")
	newReplica(t, server.URL()).polled().want("user=ann", "user=cy")
}

func TestKeysThatAreEvictedOrOverwrittenAreRepaired(t *testing.T) {
	t.Parallel()
	const prefix = "ext-limiter:v1:{0}:"
	server := redistest.Start(t)
	page := prefix + pageName(pageOf(block("user=ann").ID()))
	a := newReplica(t, server.URL())
	a.block("user=ann")
	for _, damage := range [][]any{{"DEL", prefix + versionName}, {"DEL", prefix + indexName}, {"DEL", page}, {"SET", page, "junk"}} {
		server.Do(damage...)
		fresh := newReplica(t, server.URL()).polled()
		a.polled()
		fresh.polled().want("user=ann")
	}
}

func TestAChangeIsRefusedWholeWhenRedisCannotTakeIt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := newReplica(t, server.URL())
	a.block("user=ann")
	refused := func() {
		t.Helper()
		_, ending := a.End(t.Context(), block("user=ann").ID())
		for _, err := range []error{ending, a.Set(t.Context(), block("user=bob"))} {
			if !errors.Is(err, ErrUnavailable) {
				t.Errorf("got %v", err)
			}
		}
	}
	server.Freeze()
	refused()
	server.Thaw()
	server.Do("CONFIG", "SET", "maxmemory", "1")
	refused()
	server.Do("CONFIG", "SET", "maxmemory", "0")
	a.polled().want("user=ann")
	newReplica(t, server.URL()).polled().want("user=ann")
}

func TestAWriteThatArrivesAfterItsDeadlineChangesNothing(t *testing.T) {
	t.Parallel()
	a := newReplica(t, redistest.Start(t).URL()).polled()
	a.redis.clock = a.redis.clock.Add(-2 * callTimeout)
	written, err := a.write([]int{0})
	if written || err != nil {
		t.Errorf("got %t, %v", written, err)
	}
}

func TestKeysExpireAndNameNoCallerAndAnIdlePollReadsOne(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := newReplica(t, server.URL())
	a.block("api_key=hunter2", "api_key=other")
	a.unblock("api_key=other")
	for _, key := range server.Client().Keys(t.Context(), "*").Val() {
		ttl := server.Client().TTL(t.Context(), key).Val()
		if ttl < time.Hour || ttl > time.Hour+2*clockSlack || strings.Contains(key, "hunter2") {
			t.Errorf("%s lasts %v", key, ttl)
		}
	}

	b := newReplica(t, server.URL()).polled()
	server.Do("CONFIG", "RESETSTAT")
	b.polled()
	stats := server.Client().Info(t.Context(), "stats").Val()
	if !strings.Contains(stats, "keyspace_hits:1\r") || !strings.Contains(stats, "keyspace_misses:0\r") {
		t.Errorf("an idle poll read more than the version:\n%s", stats)
	}
}

func TestAResetClearsRedisOnlyIfItIsHeardInTime(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	local := engine.NewRuleSet().Add("shop", "local", []*engine.Rule{{Control: &engine.Window{Limit: 9, Per: engine.Period{Months: 12}}, Share: engine.Local}})
	shared := engine.NewRuleSet().Add("shop", "shared", []*engine.Rule{{Control: &engine.Window{Limit: 9, Per: engine.Period{Months: 12}}}})
	call := &engine.Call{Entries: []engine.Entry{{Resource: local, Hits: 1}, {Resource: shared, Hits: 1}}, StoreTimeout: time.Minute}
	spend := func(r *replica) { r.config.Engine.Decide(time.Now(), call, new(engine.Decision)) }
	used := func(r *replica) [2]int64 {
		usages, _ := r.config.Engine.Usage(time.Now(), call)
		return [2]int64{usages[0].Used, usages[1].Used}
	}
	a, prompt, late := newReplica(t, url), newReplica(t, url), newReplica(t, url)
	for _, r := range []*replica{a, prompt, late} {
		t.Cleanup(r.config.Engine.Start())
		spend(r)
	}
	prompt.Start(t.Context())
	rig.Eventually(t, "Redis to have the spending", func() bool { return used(a) == [2]int64{1, 3} })

	must(t, a.Reset(t.Context(), engine.StateKeys(call, func(*engine.Rule) bool { return true })))
	rig.Eventually(t, "the prompt replica to hear", func() bool { return used(prompt) == [2]int64{0, 0} })
	time.Sleep(resetLateness)
	spend(a)
	newcomer := newReplica(t, url)
	t.Cleanup(newcomer.config.Engine.Start())
	spend(newcomer)
	rig.Eventually(t, "Redis to have the new spending", func() bool { return used(prompt) == [2]int64{0, 2} })

	late.polled()
	newcomer.polled()
	rig.Eventually(t, "the late replica to forget only its own count", func() bool { return used(late) == [2]int64{0, 2} })
	if got := used(newcomer); got != [2]int64{1, 2} {
		t.Errorf("a replica that started after the reset has used %v", got)
	}
}

func TestTheStateFileKeepsOverridesUntilTheyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := newReplica(t, "")
		before.block("user=ann")
		time.Sleep(30 * time.Minute)
		before.block("user=bob", "user=cy")
		before.unblock("user=cy")
		var file bytes.Buffer
		must(t, before.Section().Save(&file))

		time.Sleep(30 * time.Minute)
		after := newReplica(t, "")
		must(t, after.Section().Load(&file))
		after.polled().want("user=bob")
		time.Sleep(time.Hour)
		after.polled().want()
		if after.records.count != 0 {
			t.Errorf("%d records are still kept", after.records.count)
		}
	})
}

func TestOverridesInAStateFileMoveToRedis(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	first := newReplica(t, url)
	// This is what the state file holds, and what replicas of other versions read in Redis.
	must(t, first.Section().Load(strings.NewReader(`[{"id": "b70f", "stamp": 1, "keep_until": 4102444860,
		"override": {"domain": "shop", "match": "user=ann", "until": "2100-01-01T00:00:00Z"}}]`)))
	first.polled()
	newReplica(t, url).polled().want("user=ann")
}

func TestAtTheMostOverridesOnlyNewOnesAreRefused(t *testing.T) {
	t.Parallel()
	a := newReplica(t, "")
	a.config.Apply = func([]Override) {}
	a.block("user=ann")
	filler := a.records.get(block("user=ann").ID())
	for n := range MaxOverrides - 1 {
		filler.ID = fmt.Sprint(n)
		a.records.merge(filler, time.Now())
	}
	if err := a.Set(t.Context(), block("user=bob")); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
	a.block("user=ann")
	a.unblock("user=ann")
	a.block("user=bob")
}

// If replicas cleared a count as soon as each heard, each would give the quota back again.
func TestAReplicaThatHearsEarlyWaitsForTheMomentOfTheReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, "")
		resource := engine.NewRuleSet().Add("shop", "api", []*engine.Rule{{Control: &engine.Window{Limit: 9, Per: engine.Period{Months: 1}}}})
		call := &engine.Call{Entries: []engine.Entry{{Resource: resource, Hits: 1}}}
		r.config.Engine.Decide(time.Now(), call, new(engine.Decision))
		key := engine.StateKeys(call, func(*engine.Rule) bool { return true })[0].Key

		r.hear(&reset{At: time.Now().Add(resetNotice).UnixMicro(), Keys: []resetKey{{Hi: key.Hi, Lo: key.Lo}}})
		time.Sleep(resetNotice - time.Millisecond)
		before, _ := r.config.Engine.Usage(time.Now(), call)
		time.Sleep(2 * time.Millisecond)
		after, _ := r.config.Engine.Usage(time.Now(), call)
		if before[0].Used != 1 || after[0].Used != 0 {
			t.Errorf("%d used just before, and %d just after", before[0].Used, after[0].Used)
		}
	})
}

func TestAReplicaThatStartsAfterAResetGivesNothingBackForEarlierCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, "")
		limiter := r.config.Engine
		logins := &engine.Window{Limit: 9, Per: engine.Period{Months: 1}, CountIf: []engine.StatusRange{{Min: 401, Max: 401}}}
		call := &engine.Call{Entries: []engine.Entry{{Resource: engine.NewRuleSet().Add("shop", "api", []*engine.Rule{{Control: logins}})}}}
		key := engine.StateKeys(call, func(*engine.Rule) bool { return true })[0].Key

		// This stands for a ticket of another replica, and its hit for that of a newer call.
		var earlier engine.Decision
		limiter.Decide(time.Now(), call, &earlier)
		time.Sleep(time.Minute)
		r.started = time.Now()
		r.hear(&reset{At: time.Now().Add(-time.Second).UnixMicro(), Keys: []resetKey{{Hi: key.Hi, Lo: key.Lo}}})
		limiter.Finish(time.Now(), &earlier.Ticket, engine.Outcome{Status: 200})
		if usages, _ := limiter.Usage(time.Now(), call); usages[0].Used != 1 {
			t.Errorf("%d used, want 1", usages[0].Used)
		}
	})
}

func TestAReplicaThatStartsWithoutRedisWarnsAtOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	newReplica(t, server.URL()).block("user=ann")
	late := newReplica(t, server.URL())
	var log strings.Builder
	late.config.Log = slog.New(slog.NewTextHandler(&log, nil))

	server.Freeze()
	late.polled().want()
	if strings.Count(log.String(), "a blocked caller may be admitted") != 1 {
		t.Errorf("the log is\n%s", &log)
	}
	server.Thaw()
	late.polled().want("user=ann")
	if !strings.Contains(log.String(), "shared again") {
		t.Errorf("the log is\n%s", &log)
	}
}
