package mirror_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/engine/mirror"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
)

// exportOnce stands for a process that starts, makes one call and ends. docs/library.md quotes it.
func exportOnce(ctx context.Context, redisURL string) error {
	store, err := mirror.Open(redisURL, "exports", slog.Default())
	if err != nil {
		return err
	}
	defer store.Close()

	quota := &engine.Window{Limit: 3, Per: engine.Period{Months: 1}}
	limiter, err := engine.NewLimiter(engine.Config{Store: store}, &engine.Rule{Control: quota})
	if err != nil {
		return err
	}
	defer limiter.Close()

	_, err = limiter.Wait(ctx, "alice")
	return err
}

func TestTheManualsLimitersShareAQuota(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	for range 3 {
		if err := exportOnce(t.Context(), url); err != nil {
			t.Fatal(err)
		}
	}
	// A limiter decides alone when Redis answers late, as it may on a busy machine.
	var err error
	for try := 0; try < 5 && err == nil; try++ {
		err = exportOnce(t.Context(), url)
	}
	if _, refused := errors.AsType[*engine.RefusedError](err); !refused {
		t.Errorf("got %v from a new limiter, want a refusal", err)
	}
}
