package tracing

import (
	"context"
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"

	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// maxRules bounds the list of rules in a span.
const maxRules = 16

// Headers is where a call's trace context may be. Set one of the two.
type Headers struct {
	GRPC context.Context // of the stream
	HTTP http.Header
}

// A Call is a call that has been decided.
type Call struct {
	Door    string // the protocol
	Headers Headers
	Result  *decision.Result

	Arrived, Ended  time.Time
	Held, RedisWait time.Duration
	Late, Abandoned bool // the caller timed out, or left for another reason
}

// Record queues the span of a call, if the call is sampled. It keeps no pointer to the call.
func (t *Tracer) Record(call Call) {
	_, span := t.tracer.Start(t.parentOf(call.Headers), programName+" "+call.Door,
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(call.Arrived))
	if !span.IsRecording() || !t.delivery.reserve() {
		return // a span that never ends is not sent
	}
	span.SetAttributes(call.attributes()...)
	if call.Late {
		span.SetStatus(codes.Error, "the answer came after the caller's deadline")
	}
	span.End(trace.WithTimestamp(call.Ended))
}

// parentOf returns the caller's trace context, without its tracestate: an end client can put any text there.
func (t *Tracer) parentOf(headers Headers) context.Context {
	var carrier propagation.TextMapCarrier = propagation.HeaderCarrier(headers.HTTP)
	if headers.GRPC != nil {
		carrier = grpcCarrier{stream: headers.GRPC}
	}
	parent := trace.SpanContextFromContext(t.propagator.Extract(context.Background(), carrier))
	return trace.ContextWithRemoteSpanContext(context.Background(), parent.WithTraceState(trace.TraceState{}))
}

// grpcCarrier reads the metadata of a stream.
type grpcCarrier struct {
	propagation.TextMapCarrier // nil, since extracting calls only Get
	stream                     context.Context
}

func (c grpcCarrier) Get(key string) string {
	values := metadata.ValueFromIncomingContext(c.stream, key)
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func (c *Call) attributes() []attribute.KeyValue {
	result := c.Result
	all := append(make([]attribute.KeyValue, 0, 10),
		attribute.String("limiter.door", c.Door),
		attribute.String("limiter.verdict", c.verdict()),
		attribute.Float64("limiter.wait_ms", milliseconds(c.Held)),
		attribute.Float64("limiter.redis_ms", milliseconds(c.RedisWait)),
	)
	addText := func(key, text string) {
		if text != "" {
			all = append(all, attribute.String(key, text))
		}
	}
	addText("limiter.reason", result.Reason)
	addText("limiter.shadow_rule", result.ShadowRule())
	if result.Refused() {
		addText("limiter.rule", result.Rule)
	} else {
		addText("limiter.rule", result.HeldBy())
	}
	// The name of an unknown domain would be the caller's text.
	if result.Checked && result.Match.Domain != nil {
		addText("limiter.domain", result.Match.Domain.Name)
		all = append(all, attribute.StringSlice("limiter.rules", checkedRules(result)))
	}
	if result.Decision.WithoutStore {
		all = append(all, attribute.Bool("limiter.without_redis", true))
	}
	return all
}

// verdict has the values of the label of ext_limiter_calls_total.
func (c *Call) verdict() string {
	switch {
	case c.Late:
		return "late"
	case c.Abandoned:
		return "abandoned"
	}
	return c.Result.Verdict.String()
}

func checkedRules(result *decision.Result) (labels []string) {
	for i := range result.Decision.Checks {
		label := result.Decision.Checks[i].Rule.Label
		if len(labels) < maxRules && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	return labels
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
