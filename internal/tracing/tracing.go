// Package tracing sends an OpenTelemetry span for each call, over OTLP.
//
// A span is made when its call has been decided, and waits in a bounded queue.
// So a collector that is down or slow loses spans, but never delays a call.
// No span holds text that a caller sent.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	programName = "ext-limiter"

	// stopTimeout is how long the last spans may delay a stop.
	stopTimeout = time.Second

	// A batch is retried only briefly, since newer spans are dropped meanwhile.
	firstRetry = 250 * time.Millisecond
	retryFor   = time.Second
)

// Config says where spans go. What it leaves empty, the OpenTelemetry libraries take from the OTEL_* variables.
type Config struct {
	Endpoint   string            // the collector's URL; for HTTP, with its path
	GRPC       bool              // OTLP over gRPC, and not over HTTP
	SampleRate *float64          // the share to trace of the calls that bring no trace context
	QueueSize  int               // how many spans may wait to be sent
	Attributes map[string]string // of the process, such as service.name
	Version    string
}

// A Tracer turns calls into spans. It is safe for concurrent use.
type Tracer struct {
	provider   *sdktrace.TracerProvider
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	delivery   *delivery
}

// Start returns a tracer without waiting for the collector.
// It also sends the process's messages from the OpenTelemetry libraries to log.
func Start(ctx context.Context, config Config, log *slog.Logger) (*Tracer, error) {
	logLibraryErrors(log)
	exporter, err := config.exporter(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot send traces: %w", err)
	}
	queueSize := cmp.Or(config.QueueSize, sdktrace.DefaultMaxQueueSize)
	delivery := newDelivery(exporter, queueSize, log)
	options := []sdktrace.TracerProviderOption{
		sdktrace.WithBatcher(delivery, sdktrace.WithMaxQueueSize(queueSize)),
		sdktrace.WithResource(config.resource(ctx)),
	}
	if config.SampleRate != nil {
		options = append(options, sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(*config.SampleRate))))
	}
	provider := sdktrace.NewTracerProvider(options...)
	return &Tracer{
		provider:   provider,
		tracer:     provider.Tracer(programName),
		propagator: propagation.NewCompositeTextMapPropagator(b3.New(), propagation.TraceContext{}), // the last wins
		delivery:   delivery,
	}, nil
}

// Collector returns the metric that counts spans.
func (t *Tracer) Collector() prometheus.Collector { return t.delivery.spans }

// Stop sends the spans that still wait, for at most a second.
func (t *Tracer) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		t.delivery.noteLoss(time.Now(), causeOf(err))
	}
}

func logLibraryErrors(log *slog.Logger) {
	const message = "ignoring an OTEL_* variable that cannot be used"
	otel.SetLogger(funcr.New(func(_, details string) { log.Warn(message, "error", details) }, funcr.Options{}))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn(message, "error", err) }))
}

func (c Config) exporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	retry := otlptracehttp.RetryConfig{Enabled: true, InitialInterval: firstRetry, MaxInterval: retryFor, MaxElapsedTime: retryFor}
	if c.GRPC {
		options := []otlptracegrpc.Option{otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig(retry))}
		if c.Endpoint != "" {
			options = append(options, otlptracegrpc.WithEndpointURL(c.Endpoint))
		}
		return otlptracegrpc.New(ctx, options...)
	}
	options := []otlptracehttp.Option{otlptracehttp.WithRetry(retry)}
	if c.Endpoint != "" {
		options = append(options, otlptracehttp.WithEndpointURL(c.Endpoint))
	}
	return otlptracehttp.New(ctx, options...)
}

// resource describes the process. The config wins over the variables, and those over the defaults.
func (c Config) resource(ctx context.Context) *resource.Resource {
	var given []attribute.KeyValue
	for key, value := range c.Attributes {
		given = append(given, attribute.String(key, value))
	}
	// The error is about a malformed variable, which the provider reports itself. The rest is still there.
	described, _ := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", programName), attribute.String("service.version", c.Version)),
		resource.WithHost(),
		resource.WithFromEnv(),
		resource.WithAttributes(given...),
	)
	return described
}
