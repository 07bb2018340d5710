package quota_test

import (
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/quota"
	"github.com/ext-limiter/ext-limiter/internal/storetest"
)

const (
	step           = 100 * time.Millisecond
	reportInterval = 5 * time.Second
)

// A fleet is replicas on a simulated Redis, and proxies that behave as Envoy does, on a virtual clock.
type fleet struct {
	t      *testing.T
	random *rand.Rand
	rules  *descriptors.Set
	store  *storetest.Store

	replicas []*replica
	proxies  []*proxy
	history  []tally // one for each step

	faults               map[quota.FaultKind]int
	refused, wouldRefuse map[string]int64 // by rule
}

type replica struct {
	engine  *engine.Engine
	divider *quota.Divider
	link    *storetest.Link
	stop    func()
	isDown  bool
}

type tally struct{ offered, admitted float64 }

func (t tally) refusedPercent() float64 { return 100 * (t.offered - t.admitted) / t.offered }

// simulate runs a story on a fleet with rules of the domain d. One replica has no Redis.
func simulate(t *testing.T, seed uint64, replicas int, rules string, story func(*fleet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{
			t: t, random: rand.New(rand.NewPCG(seed, 0)), store: storetest.New(storetest.Config{Seed: seed}),
			faults: map[quota.FaultKind]int{}, refused: map[string]int64{}, wouldRefuse: map[string]int64{},
		}
		f.load(rules)
		for range replicas {
			f.addReplica(replicas > 1)
		}
		story(f)
	})
}

func (f *fleet) load(rules string) {
	var err error
	f.rules, err = descriptors.Parse(descriptors.File{Name: "d.yaml", Text: []byte("domain: d\n" + rules)})
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) addReplica(isShared bool) {
	r := &replica{link: f.store.Link()}
	config := engine.Config{MaxKeys: 50_000, Log: slog.New(slog.DiscardHandler)}
	if isShared {
		config.Store = r.link
	}
	r.engine = engine.New(config)
	r.stop = r.engine.Start()
	f.t.Cleanup(r.stop)
	r.divider = quota.New(quota.Config{
		Rules: func() *descriptors.Set { return f.rules }, Engine: r.engine,
		OnFault: func(fault quota.Fault) { f.faults[fault.Kind]++ },
		OnTraffic: func(_ time.Time, traffic *quota.Traffic) {
			for _, rule := range traffic.Rules {
				f.refused[rule.Check.Rule.Label] += rule.Refused
				f.wouldRefuse[rule.Check.Rule.Label] += rule.WouldRefuse
			}
		},
	})
	f.replicas = append(f.replicas, r)
}

// kill ends a replica with no word to Redis.
func (f *fleet) kill(r *replica) {
	r.isDown = true
	r.link.SetCut(true)
}

func (f *fleet) cutRedis(cut bool) {
	for _, r := range f.replicas {
		r.link.SetCut(cut || r.isDown)
	}
}

// offer sets the requests a second of the tenant ann at each proxy, and adds proxies if need be.
func (f *fleet) offer(total float64, split []float64) {
	for i, part := range split {
		if i == len(f.proxies) {
			f.addProxy("ann")
		}
		f.proxies[i].rate = total * part
	}
}

func (f *fleet) addProxy(tenant string) *proxy {
	p := &proxy{number: len(f.proxies), tenant: tenant}
	p.nextReport = time.Now().Add(time.Duration(f.random.Int64N(int64(reportInterval))))
	f.proxies = append(f.proxies, p)
	return p
}

// split divides load 80/15/5 among three groups of proxies that are as near as possible in size.
func split(proxies int) []float64 {
	parts := make([]float64, proxies)
	for i := range parts {
		group := i * 3 / proxies
		size := ((group+1)*proxies+2)/3 - (group*proxies+2)/3
		parts[i] = []float64{0.80, 0.15, 0.05}[group] / float64(size)
	}
	return parts
}

func reversed(parts []float64) []float64 {
	parts = slices.Clone(parts)
	slices.Reverse(parts)
	return parts
}

// run lets time pass, and returns the requests of that time.
func (f *fleet) run(d time.Duration) tally {
	from := len(f.history)
	for range d / step {
		var requests tally
		for _, p := range f.proxies {
			p.serve(f, &requests)
		}
		f.history = append(f.history, requests)
		time.Sleep(step)
		for _, p := range f.proxies {
			p.reportIfDue(f)
		}
		for i, r := range f.replicas {
			switch {
			case r.isDown:
			case (len(f.history)+i)%int(quota.TickInterval/step) == 0:
				r.divider.Tick(time.Now())
			default:
				r.divider.Answer(time.Now())
			}
		}
	}
	return sum(f.history[from:])
}

func sum(steps []tally) (total tally) {
	for _, s := range steps {
		total.offered += s.offered
		total.admitted += s.admitted
	}
	return total
}

// mostAdmitted returns the most requests admitted in any span within the last stretch of time.
func (f *fleet) mostAdmitted(span, within time.Duration) (most float64) {
	steps := f.history[len(f.history)-int(within/step):]
	for n := int(span / step); len(steps) >= n; steps = steps[1:] {
		most = max(most, sum(steps[:n]).admitted)
	}
	return most
}

// callOf returns an ordinary call by ann.
func (f *fleet) callOf() *engine.Call {
	var match descriptors.Match
	request := descriptors.Request{Domain: "d", Descriptors: []descriptors.Descriptor{{Entries: entriesOf("ann")}}}
	f.rules.Match(time.Now(), &request, &match)
	return &match.Call
}

// used returns ann's usage of her first rule.
func (f *fleet) used() int64 {
	usages, _ := f.replicas[len(f.replicas)-1].engine.Usage(time.Now(), f.callOf())
	return usages[0].Used
}

func entriesOf(tenant string) []descriptors.Entry {
	return []descriptors.Entry{{Key: "tenant", Value: tenant}}
}

// A proxy has one bucket, and random arrivals.
type proxy struct {
	number     int
	tenant     string
	rate       float64
	isOrdinary bool // it calls for each request
	isDead     bool
	admitted   float64

	replica *replica
	stream  *quota.Stream

	hasBucket              bool
	assignment             quota.Assignment
	tokens                 float64
	filledAt, expires      time.Time
	allowed, denied        int64
	lastReport, nextReport time.Time
}

// serve decides the requests of the coming step.
func (p *proxy) serve(f *fleet, requests *tally) {
	if p.rate == 0 || p.isDead {
		return
	}
	now := time.Now()
	for at := f.random.ExpFloat64() / p.rate; at < step.Seconds(); at += f.random.ExpFloat64() / p.rate {
		requests.offered++
		if p.admits(f, now.Add(time.Duration(at*1e9))) {
			requests.admitted++
			p.admitted++
		}
	}
}

func (p *proxy) admits(f *fleet, at time.Time) bool {
	if p.isOrdinary {
		var decision engine.Decision
		f.replicas[len(f.replicas)-1].engine.Decide(time.Now(), f.callOf(), &decision)
		return decision.Verdict == engine.Pass
	}
	if !p.hasBucket { // the first request passes, and is reported at once
		p.hasBucket = true
		p.allowed++
		p.lastReport = time.Now()
		p.report(f)
		if !p.replica.isDown {
			p.replica.divider.Answer(time.Now())
		}
		return true
	}
	allows := p.assignment.Action != quota.DenyAll || at.After(p.expires)
	if p.assignment.Action == quota.Meter && !at.After(p.expires) {
		p.fill(at)
		allows = p.tokens >= 1
		if allows {
			p.tokens--
		}
	}
	if allows {
		p.allowed++
	} else {
		p.denied++
	}
	return allows
}

func (p *proxy) fill(at time.Time) {
	if at.After(p.filledAt) {
		p.tokens = min(p.tokens+p.assignment.Rate*at.Sub(p.filledAt).Seconds(), float64(p.assignment.Burst))
		p.filledAt = at
	}
}

func (p *proxy) reportIfDue(f *fleet) {
	if p.isDead || time.Now().Before(p.nextReport) {
		return
	}
	p.nextReport = p.nextReport.Add(reportInterval)
	if p.hasBucket {
		p.report(f)
	}
}

// report connects if need be. With no replica to reach, the counts are lost.
func (p *proxy) report(f *fleet) {
	now := time.Now()
	for i := 0; i < len(f.replicas) && (p.replica == nil || p.replica.isDown); i++ {
		p.replica = f.replicas[(p.number+i)%len(f.replicas)]
		p.stream = p.replica.divider.Open("d", p.receive)
	}
	if !p.replica.isDown {
		p.replica.divider.Report(now, p.stream, []quota.Usage{{
			ID: p.tenant, Entries: entriesOf(p.tenant),
			Allowed: p.allowed, Denied: p.denied, Elapsed: now.Sub(p.lastReport).Truncate(time.Second),
		}})
	}
	p.allowed = 0
	p.denied = 0
	p.lastReport = now
}

// receive applies assignments. A changed token bucket keeps its fraction, rounded down to whole tokens.
func (p *proxy) receive(assignments []quota.Assignment) {
	now := time.Now()
	for _, next := range assignments {
		last := p.assignment
		p.fill(now)
		switch {
		case next.Action == quota.Abandon:
			p.hasBucket = false
		case next.Refill || last.Action != quota.Meter:
			p.tokens = float64(next.Burst)
		case next.Rate != last.Rate || next.Burst != last.Burst:
			p.tokens = math.Floor(math.Floor(p.tokens) * float64(next.Burst) / float64(last.Burst))
		}
		p.assignment = next
		p.expires = now.Add(quota.AssignmentLife)
	}
}

// kill ends a proxy, whose replica sees its stream close.
func (p *proxy) kill() {
	p.isDead = true
	p.replica.divider.Close(time.Now(), p.stream)
}

// expect logs a figure, and checks that it is in a range.
func expect(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	t.Logf("%-56s %7.1f", what, got)
	if !(least <= got && got <= most) {
		t.Errorf("%s is %.2f, want %v to %v", what, got, least, most)
	}
}
