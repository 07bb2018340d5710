package xds

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	configv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// Envoy Gateway sends entries in any order, and a rule that changed with the order would lose its counts.
func TestTheOrderOfRandomEntriesDoesNotMatter(t *testing.T) {
	t.Parallel()
	loaded := 0
	const sets = 200
	for seed := range uint64(sets) {
		random := rand.New(rand.NewPCG(seed, 0))
		entries := randomEntries(random, 3)
		before, ok := rulesOf(t, entries)
		shuffle(random, entries)
		after, _ := rulesOf(t, entries)
		if !slices.Equal(before, after) {
			t.Fatalf("seed %d: the rules %q became %q", seed, before, after)
		}
		if ok {
			loaded++
		}
	}
	if loaded < sets/4 {
		t.Errorf("only %d of %d sets loaded", loaded, sets)
	}
}

func rulesOf(t *testing.T, entries []*configv3.RateLimitDescriptor) (rules []string, loaded bool) {
	resource, err := anypb.New(&configv3.RateLimitConfig{Domain: "d", Descriptors: entries})
	if err != nil {
		t.Fatal(err)
	}
	u := newUpdater()
	err = u.update([]*anypb.Any{resource})
	return slices.Sorted(strings.SplitSeq(describe(u.live), "; ")), err == nil
}

func randomEntries(random *rand.Rand, depth int) (entries []*configv3.RateLimitDescriptor) {
	rarely := func() bool { return random.IntN(20) == 0 }
	for range random.IntN(depth + 2) {
		entry := &configv3.RateLimitDescriptor{
			Key: pick(random, "a", "a", "a*", "é\n"), Value: pick(random, "", "", "x", "x*", "*"),
			ShadowMode: rarely(), QuotaMode: rarely(), DetailedMetric: rarely(),
		}
		if rarely() {
			entry.Metadata = &structpb.Struct{Fields: map[string]*structpb.Value{"n": structpb.NewNumberValue(math.NaN()), "unset": {}}}
		}
		unlimited, badUnit := rarely(), rarely()
		switch {
		case unlimited:
			entry.RateLimit = &configv3.RateLimitPolicy{Unlimited: true}
		case badUnit:
			entry.RateLimit = &configv3.RateLimitPolicy{Unit: pick[configv3.RateLimitUnit](random, 0, -1, 99)}
		case random.IntN(3) > 0:
			entry.RateLimit = &configv3.RateLimitPolicy{
				Unit: configv3.RateLimitUnit(1 + random.IntN(7)), RequestsPerUnit: pick[uint32](random, 0, 1, 5, math.MaxUint32),
			}
		}
		if depth > 1 {
			entry.Descriptors = randomEntries(random, depth-1)
		}
		entries = append(entries, entry)
	}
	return entries
}

func shuffle(random *rand.Rand, entries []*configv3.RateLimitDescriptor) {
	random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	for _, entry := range entries {
		shuffle(random, entry.GetDescriptors())
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
