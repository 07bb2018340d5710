package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/ext-limiter/ext-limiter/internal/tracing"
)

// tracingFlags are the flags of serve for OpenTelemetry traces. They win over the OTEL_* variables.
type tracingFlags struct {
	On         *bool    `name:"tracing" help:"Send a span for each call. An endpoint, in the next flag or in OTEL_EXPORTER_OTLP_ENDPOINT, turns this on. --tracing=false keeps it off."`
	Endpoint   string   `name:"tracing-endpoint" placeholder:"URL" help:"The URL of the OTLP collector, such as http://collector:4318."`
	Protocol   string   `name:"tracing-protocol" placeholder:"NAME" help:"How to send spans: http (the default) or grpc."`
	SampleRate *float64 `name:"tracing-sample-rate" placeholder:"RATE" help:"The share of calls to trace, from 0 to 1 (the default). A call with a trace context follows the choice in that context."`
	Attributes string   `name:"tracing-attributes" placeholder:"K=V,K=V" help:"Attributes that describe this process, such as service.name=limiter."`
}

// Validate is called by kong.
func (f *tracingFlags) Validate() error {
	_, hasGoodAttributes := parsePairs(f.Attributes, "=")
	switch {
	case f.Endpoint != "" && parseCollectorURL(f.Endpoint) == nil:
		return errors.New("--tracing-endpoint must be an http or https URL with no password or query; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	case f.Protocol != "" && f.Protocol != "http" && f.Protocol != "grpc":
		return errors.New("--tracing-protocol must be http or grpc")
	case f.SampleRate != nil && !isShare(*f.SampleRate):
		return errors.New("--tracing-sample-rate must be from 0 to 1")
	case !hasGoodAttributes:
		return errors.New("--tracing-attributes must have the form KEY=VALUE,KEY=VALUE")
	}
	return nil
}

// isShare is false for NaN too.
func isShare(n float64) bool { return n >= 0 && n <= 1 }

// parseCollectorURL returns nil unless the exporters would use all of the URL.
func parseCollectorURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	return u
}

// start returns nil if tracing is off. A fault in the OTEL_* variables turns it
// off with a warning, since platforms set those for every pod.
func (f *tracingFlags) start(ctx context.Context, log *slog.Logger) *tracing.Tracer {
	if !f.isOn(os.Getenv) {
		return nil
	}
	config, err := f.config(os.Getenv)
	var tracer *tracing.Tracer
	if err == nil {
		tracer, err = tracing.Start(ctx, config, log)
	}
	if err != nil {
		log.Warn("tracing is off, because its settings cannot be used", "error", err)
		return nil
	}
	log.Info("tracing is on", "over_grpc", config.GRPC)
	return tracer
}

func (f *tracingFlags) isOn(getenv func(string) string) bool {
	if f.On != nil {
		return *f.On
	}
	return f.Endpoint != "" || otelAsksForTraces(getenv)
}

func otelAsksForTraces(getenv func(string) string) bool {
	exporter := getenv("OTEL_TRACES_EXPORTER")
	if strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(exporter, "none") {
		return false
	}
	return exporter != "" || otlpVariable(getenv, "ENDPOINT") != ""
}

// config has the flags, and the few OTEL_* variables that the libraries leave to the program.
func (f *tracingFlags) config(getenv func(string) string) (tracing.Config, error) {
	exporters := strings.ToLower(cmp.Or(getenv("OTEL_TRACES_EXPORTER"), "otlp"))
	if f.On == nil && f.Endpoint == "" && !strings.Contains(exporters, "otlp") {
		return tracing.Config{}, errors.New("OTEL_TRACES_EXPORTER must be otlp or none")
	}
	protocol := cmp.Or(f.Protocol, otlpVariable(getenv, "PROTOCOL"))
	attributes, _ := parsePairs(f.Attributes, "=")
	queueSize, _ := strconv.Atoi(getenv("OTEL_BSP_MAX_QUEUE_SIZE")) // 0 is the default
	config := tracing.Config{
		GRPC: strings.EqualFold(protocol, "grpc"), SampleRate: f.SampleRate,
		QueueSize: max(queueSize, 0), Attributes: attributes, Version: buildVersion(),
	}

	endpoint := parseCollectorURL(f.Endpoint)
	fromVariable := otlpVariable(getenv, "ENDPOINT")
	switch {
	case endpoint != nil:
		if !config.GRPC && strings.Trim(endpoint.Path, "/") == "" {
			endpoint.Path = "/v1/traces"
		}
		config.Endpoint = endpoint.String()
	case fromVariable != "" && !config.GRPC && parseCollectorURL(fromVariable) == nil:
		// The exporter would send the spans to localhost, or without the password.
		return tracing.Config{}, errors.New("the endpoint in OTEL_EXPORTER_OTLP_* must be an http or https URL with no password or query")
	}
	return config, nil
}

// otlpVariable returns a setting of the OTLP exporter. The variable for traces wins over the general one.
func otlpVariable(getenv func(string) string, setting string) string {
	return strings.TrimSpace(cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_"+setting), getenv("OTEL_EXPORTER_OTLP_"+setting)))
}
