package activity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

const callers = 100_000

// traffic sends calls with one entry each, and keeps the true total of every value.
type traffic struct {
	*service
	random *rand.Rand
	hits   map[string]int

	request descriptors.Request
	result  decision.Result
}

func startTraffic(t testing.TB, rules string) *traffic {
	s := start(t, rules)
	s.now = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	request := descriptors.Request{Domain: "shop", Descriptors: []descriptors.Descriptor{{Entries: make([]descriptors.Entry, 1)}}}
	return &traffic{service: s, random: rand.New(rand.NewPCG(1, 2)), hits: map[string]int{}, request: request}
}

func (tr *traffic) send(key, value string, hits int) {
	tr.hits[value] += hits
	tr.request.Descriptors[0].Entries[0] = descriptors.Entry{Key: key, Value: value}
	tr.request.Hits = uint32(hits)
	call := decision.Question{Request: &tr.request, Rules: tr.config.Rules(), Now: tr.now}
	decision.Decider{Engine: tr.config.Engine}.Decide(&call, &tr.result)
	tr.Record(&call, &tr.result)
}

// sendZipf sends calls in which the user of rank k has a share in proportion to 1/k^skew.
func (tr *traffic) sendZipf(calls int, skew float64, prefix string, maxHits int) {
	cumulative := make([]float64, callers)
	sum := 0.0
	for rank := range cumulative {
		sum += math.Pow(float64(rank+1), -skew)
		cumulative[rank] = sum
	}
	for range calls {
		rank, _ := slices.BinarySearch(cumulative, tr.random.Float64()*sum)
		tr.send("user", prefix+strconv.Itoa(rank), 1+tr.random.IntN(maxHits))
	}
}

func (tr *traffic) candidates(label string) (values []string) {
	for _, candidate := range tr.TopCandidates(tr.now, "shop", label) {
		values = append(values, candidate.Entries[0].Value)
	}
	return values
}

// expectHeaviest checks that the true 20 heaviest are among the first candidates.
func (tr *traffic) expectHeaviest(among int) {
	tr.t.Helper()
	heaviest := slices.SortedFunc(maps.Keys(tr.hits), func(a, b string) int { return cmp.Compare(tr.hits[b], tr.hits[a]) })
	candidates := tr.candidates("user")
	for rank, value := range heaviest[:20] {
		if place := slices.Index(candidates, value); place < 0 || place >= among {
			tr.t.Errorf("%s has rank %d with %d hits, and is candidate %d", value, rank, tr.hits[value], place)
		}
	}
}

func userRule(rule string) string {
	return "{domain: shop, descriptors: [{key: user, " + rule + "}]}"
}

func TestTopFindsTheHeaviestOfManyCallers(t *testing.T) {
	for name, c := range map[string]struct {
		rule    string
		skew    float64
		maxHits int
		among   int
	}{
		"a mild skew":         {"rate_limit: {name: user, unit: month, requests_per_unit: 1000000}", 0.6, 1, 22},
		"weighted by hits":    {"flow: [{name: user, limit: 100000000, per: 1d}]", 0.8, 1000, 20},
		"a token bucket":      {"flow: [{name: user, limit: 100000, burst: 100000, per: 1d}]", 1, 1, 22},
		"thousands are spent": {"rate_limit: {name: user, unit: month, requests_per_unit: 2}", 1, 1, 40},
	} {
		t.Run(name, func(t *testing.T) {
			tr := startTraffic(t, userRule(c.rule))
			tr.sendZipf(100_000, c.skew, "u", c.maxHits)
			tr.expectHeaviest(c.among)
		})
	}
}

func TestTopKeepsQuietCallersUntilTheirWindowEnds(t *testing.T) {
	tr := startTraffic(t, userRule("rate_limit: {name: user, unit: month, requests_per_unit: 1000000}"))
	tr.sendZipf(20_000, 1, "early", 10)
	for i := range callers {
		tr.now = tr.now.Add(25 * time.Second)
		tr.send("user", "late"+strconv.Itoa(i), 50)
	}
	tr.Tick(tr.now)
	tr.expectHeaviest(22)

	tr.now = time.Date(2027, 4, 1, 0, 0, 0, 0, time.UTC)
	clear(tr.hits)
	tr.sendZipf(5000, 1, "april", 1)
	tr.expectHeaviest(25)
}

func TestTopFindsALateCallerAmongTheRefused(t *testing.T) {
	tr := startTraffic(t, userRule("rate_limit: {name: user, unit: month, requests_per_unit: 1}"))
	tr.sendZipf(30_000, 1, "u", 1)
	for i := range 30_000 {
		tr.send("user", "u"+strconv.Itoa(i), 1)
		if i%30 == 0 {
			tr.send("user", "eve", 1)
		}
	}
	if place := slices.Index(tr.candidates("user"), "eve"); place < 0 || place > 5 {
		t.Errorf("eve is candidate %d", place)
	}
}

func TestBusyRulesLeaveRoomForAQuietOne(t *testing.T) {
	const busyRules = 100
	rules := "domain: shop\ndescriptors:\n  - {key: user, flow: [{name: user, limit: 1000, per: 1d}]}\n"
	for i := range busyRules {
		rules += fmt.Sprintf("  - {key: k%d, flow: [{limit: 1000000, per: 1d}]}\n", i)
	}
	tr := startTraffic(t, rules)
	flood := func() {
		for i := range 400 * busyRules {
			tr.send("k"+strconv.Itoa(i%busyRules), strconv.Itoa(i), 5000)
		}
	}
	flood()
	for i := range 20 {
		tr.send("user", "u"+strconv.Itoa(i), 1+i)
	}
	flood()
	if got := tr.candidates("user"); len(got) != 20 {
		t.Errorf("the quiet rule's users are %v", got)
	}
}

func TestCandidatesLeadBackToTheirCounts(t *testing.T) {
	s := start(t, `
domain: shop
descriptors:
  - {key: user, flow: [{name: own, limit: 100, per: 1d}], degrade: [{error_count: 5}]}
  - {key: job, flow: [{name: slots, concurrency: 5}]}
  - {key: api, resource: partners}
resources:
  partners: {flow: [{name: all, limit: 100, per: 1d}, {name: each, limit: 100, per: 1d, origin: other}]}
`)
	s.call(5, "user=ann")
	s.call(4, "api=a", "limiter.origin=acme")
	s.call(3, "user=bob,limiter.report=true")
	s.call(2, "job=mail")
	s.call(1, "user="+strings.Repeat("語", 1000))

	var got []string
	for _, c := range s.TopCandidates(s.now, "shop", "") {
		got = append(got, fmt.Sprintf("%s %s %d %t", c.Rule, descriptors.FormatDescriptor(c.Entries), c.Hits, c.Cut))
	}
	want := []string{
		"own user=ann 5 false",
		"each api=a,limiter.origin=acme 4 false",
		"own user=bob 3 false",
		"slots job=mail 2 false",
		"own user=" + strings.Repeat("語", maxText/3) + "… 1 true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if other := s.TopCandidates(s.now, "sho", ""); other != nil {
		t.Errorf("another domain has %v", other)
	}
}

// recordNewUsers returns a function that records a call of another user each time.
func recordNewUsers(t testing.TB) func() {
	tr := startTraffic(t, userRule("flow: [{name: user, limit: 1000000, per: 1d}]"))
	tr.send("user", "ann", 1)
	call := decision.Question{Request: &tr.request, Now: tr.now}
	check := &tr.result.Decision.Checks[0]
	return func() {
		check.Key.Lo = tr.random.Uint64()
		check.Remaining = tr.random.Int64N(check.Limit)
		tr.Record(&call, &tr.result)
	}
}

func TestRecordingUsersDoesNotAllocate(t *testing.T) {
	// The runtime's own allocations count too, so one run is not enough. Each has a sketch with room.
	const runs = 10
	var recorders []func()
	for range runs + 1 {
		recorders = append(recorders, recordNewUsers(t))
	}
	allocations := testing.AllocsPerRun(runs, func() {
		record := recorders[0]
		recorders = recorders[1:]
		for range 2000 {
			record()
		}
	})
	if allocations > 0 {
		t.Errorf("2000 new users cost %v allocations", allocations)
	}
}

func BenchmarkRecordNewUsers(b *testing.B) {
	record := recordNewUsers(b)
	for b.Loop() {
		record()
	}
}
