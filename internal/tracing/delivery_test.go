package tracing

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

func TestACollectorThatKeepsUpOnlyNowAndThenIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		d := newDelivery(tracetest.NewNoopExporter(), 2, slog.New(slog.NewTextHandler(&log, nil)))
		offer := func(spans int) {
			var batch []sdktrace.ReadOnlySpan
			for range spans {
				if d.reserve() {
					batch = append(batch, nil)
				}
			}
			if err := d.ExportSpans(t.Context(), batch); err != nil || len(batch) != 2 {
				t.Fatalf("a batch of %d: %v", len(batch), err)
			}
			time.Sleep(quietPeriod / 2)
		}
		wantLines := func(warnings, recoveries int) {
			t.Helper()
			if strings.Count(log.String(), "spans come faster") != warnings || strings.Count(log.String(), "again") != recoveries {
				t.Errorf("want %d warnings and %d recoveries in:\n%s", warnings, recoveries, &log)
			}
		}

		for _, spans := range []int{2, 3, 2, 3, 2} {
			offer(spans)
		}
		wantLines(1, 0)
		offer(2)
		wantLines(1, 1)
		offer(3)
		wantLines(2, 1)
	})
}
