package tracing

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// quietPeriod is how long no span must be lost before an outage counts as over.
// So a collector that keeps up only now and then is logged once.
const quietPeriod = time.Minute

// delivery wraps the exporter, and makes lost spans known. The libraries would
// log every failed batch, and would drop spans from a full queue in silence.
type delivery struct {
	sdktrace.SpanExporter
	queueSize int64
	log       *slog.Logger
	spans     *prometheus.CounterVec

	sent, failed, dropped prometheus.Counter // of spans

	waiting    atomic.Int64 // spans that are queued or being sent
	overflowed atomic.Bool  // a span was dropped since the last batch

	mu       sync.Mutex
	lastLoss time.Time // zero outside an outage
}

func newDelivery(exporter sdktrace.SpanExporter, queueSize int, log *slog.Logger) *delivery {
	spans := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ext_limiter_spans_total",
		Help: "Spans that the collector took (sent), that it did not take (failed), or that found the queue full (dropped).",
	}, []string{"result"})
	return &delivery{
		SpanExporter: exporter, queueSize: int64(queueSize), log: log, spans: spans,
		sent: spans.WithLabelValues("sent"), failed: spans.WithLabelValues("failed"), dropped: spans.WithLabelValues("dropped"),
	}
}

// reserve takes a place in the queue for one span, and reports whether there was one.
func (d *delivery) reserve() bool {
	if d.waiting.Add(1) <= d.queueSize {
		return true
	}
	d.waiting.Add(-1)
	d.dropped.Inc()
	d.overflowed.Store(true)
	return false
}

// ExportSpans sends a batch. It reports a failure itself, and so returns none.
func (d *delivery) ExportSpans(ctx context.Context, batch []sdktrace.ReadOnlySpan) error {
	err := d.SpanExporter.ExportSpans(ctx, batch)
	d.waiting.Add(-int64(len(batch)))
	if err == nil {
		d.sent.Add(float64(len(batch)))
	} else {
		d.failed.Add(float64(len(batch)))
	}

	overflowed := d.overflowed.Swap(false)
	switch {
	case err != nil:
		d.noteLoss(time.Now(), causeOf(err))
	case overflowed:
		d.noteLoss(time.Now(), "spans come faster than the collector takes them; sample fewer calls, or raise OTEL_BSP_MAX_QUEUE_SIZE")
	default:
		d.noteSuccess(time.Now())
	}
	return nil
}

func (d *delivery) noteLoss(now time.Time, cause string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lastLoss.IsZero() {
		d.log.Warn("spans are not reaching the trace collector; calls are not affected", "cause", cause)
	}
	d.lastLoss = now
}

func (d *delivery) noteSuccess(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.lastLoss.IsZero() && now.Sub(d.lastLoss) >= quietPeriod {
		d.log.Info("spans are reaching the trace collector again")
		d.lastLoss = time.Time{}
	}
}

// causeOf says why a batch failed. It leaves out the URL, whose path may hold
// a token, and the collector's own words, which may quote one.
func causeOf(err error) string {
	rpc, isRPC := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	request, isRequest := errors.AsType[*url.Error](err)
	httpStatus := regexp.MustCompile(`failed to send to \S+: (\d{3})`).FindStringSubmatch(err.Error())
	switch {
	case errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded:
		return "the collector did not answer in time"
	case isRequest:
		return request.Err.Error()
	case isRPC && strings.HasPrefix(rpc.GRPCStatus().Message(), "connection error"):
		return rpc.GRPCStatus().Message()
	case isRPC:
		return "the export failed with the gRPC status " + rpc.GRPCStatus().Code().String()
	case httpStatus != nil:
		return "the collector answered with the HTTP status " + httpStatus[1]
	}
	return "the collector is overloaded, or rejected some spans"
}
