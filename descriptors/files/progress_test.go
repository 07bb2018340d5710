package files

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
)

// These tests show that an edit is loaded in the end, or else that the status says why not.

// hook is an input with no rules, which runs in every load.
type hook func()

func (h hook) Documents(*descriptors.Load) iter.Seq[*model.Field[model.Document]] {
	return func(func(*model.Field[model.Document]) bool) { h() }
}

func TestALoadIsAppliedThoughTheFilesChangeMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := folder{t, t.TempDir()}
		f.write("r.yaml", hourly("a", 1))
		s := f.open("")
		limit := 1
		editAgain := func() {
			limit *= 10
			f.write("r.yaml", hourly("a", limit))
		}
		f.must(s.live.Apply("editor", hook(editAgain)))

		s.Reload()
		expectInForce(t, s.live, "a=10;", 1, 0)
		s.Reload()
		expectInForce(t, s.live, "a=100;", 2, 0)
	})
}

func TestFilesThatAreReplacedWithoutPauseStillLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := folder{t, t.TempDir()}
		f.write("r.yaml", hourly("a", 1))
		live := f.watch("")
		for i := range 200 {
			// Keeping the old file stops the system from reusing its identity.
			f.must(os.Link(f.path("r.yaml"), f.path(fmt.Sprint(".old", i))))
			f.replace("r.yaml", hourly("a", 2))
			time.Sleep(110 * time.Millisecond)
		}
		expectInForce(t, live, "a=2;", 4, 0) // one for every 5 s
	})
}

func TestFilesThatAreRewrittenWithoutPauseAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := folder{t, t.TempDir()}
		f.write("r.yaml", hourly("a", 1))
		live := f.watch("")
		for i := range 600 {
			f.write("r.yaml", hourly("a", 2)+strings.Repeat("#", i+1))
			time.Sleep(110 * time.Millisecond)
		}
		expectInForce(t, live, "a=1;", 0, 1)
		if err := live.Status().Err; !strings.Contains(fmt.Sprint(err), "have not stopped changing") {
			t.Errorf("got %v", err)
		}
		settle()
		expectInForce(t, live, "a=2;", 1, 1)
	})
}

func TestAnEditIsLoadedOnceAReadErrorPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := folder{t, t.TempDir()}
		f.write("r.yaml", hourly("a", 1))
		s := f.open("")
		var healthy atomic.Bool
		s.open = func(path string) (*os.File, error) {
			if !healthy.Load() {
				return nil, errors.New("too many open files")
			}
			return os.Open(path)
		}
		go s.Watch(t.Context())

		f.write("r.yaml", hourly("a", 20))
		time.Sleep(time.Minute)
		expectInForce(t, s.live, "a=1;", 0, 1) // reported once, however often it is tried

		healthy.Store(true)
		time.Sleep(2 * time.Second)
		expectInForce(t, s.live, "a=20;", 1, 1)
		if err := s.live.Status().Err; err != nil {
			t.Error(err)
		}
	})
}

func TestAnEditIsLoadedOnceAnotherOriginMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := folder{t, t.TempDir()}
		f.write("r.yaml", hourly("a", 1))
		live := f.watch("")
		f.must(live.Apply("other", descriptors.File{Name: "other", Text: []byte(hourly("b", 2))}))

		f.write("r.yaml", hourly("b", 30))
		settle()
		expectInForce(t, live, "a=1;b=2;", 0, 1)

		f.must(live.Apply("other"))
		settle()
		expectInForce(t, live, "b=30;", 2, 1)
	})
}

func TestAReloadLetsTheOldRulesGo(t *testing.T) {
	f := folder{t, t.TempDir()}
	f.write("r.yaml", hourly("a", 1))
	source := f.open("r.yaml")
	old := weak.Make(source.live.Current().Rules())
	source.Reload()
	runtime.GC()
	if old.Value() != nil {
		t.Error("the old rules are still in memory")
	}
	runtime.KeepAlive(source)
}

func TestAnOverrideIsNoReasonToTryBadFilesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := folder{t, t.TempDir()}
		f.write("r.yaml", hourly("a", 1))
		source := f.open("r.yaml")
		var reads atomic.Int64
		source.open = func(path string) (*os.File, error) {
			reads.Add(1)
			return os.Open(path)
		}
		go source.Watch(t.Context())
		f.write("r.yaml", "domain: [")
		settle()
		source.live.SetOverrides([]descriptors.Override{{Domain: "d", Resource: "system"}})
		settle()
		if reads.Load() != 1 {
			t.Errorf("the file was read %d times, want once", reads.Load())
		}
	})
}
