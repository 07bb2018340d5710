package statefile

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// The recorded file stands for those that users have. Never record it again.
// It was saved at recordedAt, under recordedRules, after these calls for the value "ann":
//
//	monthly  60 calls
//	sliding  30 calls 20 minutes earlier, and 30 more
//	bucket   60 calls
//	breaker  one call that failed, and one that was refused
const (
	recordedFile  = "testdata/version-1.state"
	recordedRules = `domain: shop
descriptors:
  - {key: monthly, rate_limit: {unit: month, requests_per_unit: 100}}
  - {key: sliding, flow: [{limit: 100, per: 1h}]}
  - {key: bucket, flow: [{limit: 1, per: 1h, burst: 100}]}
  - {key: breaker, degrade: [{error_count: 1, open_for: 1h}]}
`
)

func recordedAt() time.Time { return time.Date(2027, time.January, 2, 12, 0, 0, 0, time.UTC) }

// service is an engine under the recorded rules, on a clock that stands still.
type service struct {
	engine *engine.Engine
	rules  *descriptors.Set
	now    time.Time
}

func newService(t testing.TB, now time.Time) *service {
	rules, err := descriptors.Parse(descriptors.File{Name: "rules.yaml", Text: []byte(recordedRules)})
	must(t, err)
	s := &service{rules: rules, now: now}
	s.engine = engine.New(engine.Config{Clock: s.clock, Log: slog.New(slog.DiscardHandler)})
	return s
}

func (s *service) clock() time.Time { return s.now }

func (s *service) sections() []Section { return []Section{Counts(s.engine, s.clock)} }

func (s *service) decode(file []byte) error {
	return decode(bytes.NewReader(file), int64(len(file)), s.sections())
}

// admitted makes calls for the value "ann" of a key, and returns how many passed.
func (s *service) admitted(key string, calls int) (admitted int) {
	for range calls {
		if s.call(key).Verdict == engine.Pass {
			admitted++
		}
	}
	return admitted
}

func (s *service) call(key string) *decision.Result {
	descriptor := descriptors.Descriptor{Entries: []descriptors.Entry{{Key: key, Value: "ann"}}}
	request := descriptors.Request{Domain: "shop", Descriptors: []descriptors.Descriptor{descriptor}}
	result := new(decision.Result)
	decision.Decider{Engine: s.engine}.Decide(&decision.Question{Request: &request, Rules: s.rules, Now: s.now}, result)
	return result
}

func TestRecordedFileKeepsOpening(t *testing.T) {
	for after, want := range map[time.Duration]map[string]int{
		time.Minute:         {"monthly": 40, "sliding": 40, "bucket": 40, "breaker": 0},
		50 * time.Minute:    {"monthly": 40, "sliding": 70, "bucket": 40, "breaker": 0},
		30 * 24 * time.Hour: {"monthly": 100, "sliding": 100, "bucket": 100},
	} {
		s := newService(t, recordedAt().Add(after))
		must(t, s.decode(read(t, recordedFile)))
		for key, want := range want {
			if got := s.admitted(key, 150); got != want {
				t.Errorf("%v later, %s admits %d, want %d", after, key, got, want)
			}
		}
	}
}

func TestSavesDuringCallsAreWhole(t *testing.T) {
	s := newService(t, recordedAt())
	var calls sync.WaitGroup
	calls.Go(func() { s.admitted("monthly", 60) })
	remaining := func() int {
		var saved bytes.Buffer
		must(t, encode(&saved, s.sections()))
		next := newService(t, recordedAt())
		must(t, next.decode(saved.Bytes()))
		return next.admitted("monthly", 100)
	}
	during := remaining()
	calls.Wait()
	if after := remaining(); during < 40 || after != 40 {
		t.Errorf("%d remain after a save during the calls, and %d after a later one; want at least 40, and 40", during, after)
	}
}

// Whatever a file holds, the engine is left empty or in working order.
func FuzzCounts(f *testing.F) {
	recorded := read(f, recordedFile)
	f.Add(recorded[:len(recorded)-checksumBytes])
	f.Fuzz(func(t *testing.T, body []byte) {
		s := newService(t, recordedAt())
		err := s.decode(withChecksum(body))
		if keys := s.engine.Stats().Keys; err != nil && keys > 0 {
			t.Fatalf("%d keys were loaded before: %v", keys, err)
		}
		for _, key := range []string{"monthly", "sliding", "bucket", "breaker"} {
			s.call(key)
		}
		var saved bytes.Buffer
		must(t, encode(&saved, s.sections()))
		must(t, newService(t, recordedAt()).decode(saved.Bytes()))
	})
}
