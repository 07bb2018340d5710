package main

import (
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ext-limiter/ext-limiter/internal/ratelimitstats"
)

// This file has the flags of the table that take more than a copy of one variable.

func address(hostName, defaultHost, portName, defaultPort string) flagValue {
	return func(e *ratelimitEnv) string {
		return net.JoinHostPort(strings.Trim(e.text(hostName, defaultHost), "[]"), e.port(portName, defaultPort))
	}
}

func grpcAddress(e *ratelimitEnv) string {
	if socket := e.text("GRPC_UDS", ""); socket != "" {
		return unixScheme + socket
	}
	return address("GRPC_HOST", "", "GRPC_PORT", "8081")(e)
}

func tlsFile(name string) flagValue {
	return func(e *ratelimitEnv) string {
		file := e.text(name, "")
		if file == "" {
			e.refuse(name, "TLS is switched on, so this must name a file")
		}
		return file
	}
}

func logLevel(e *ratelimitEnv) string {
	level := e.choice("LOG_LEVEL", "warn", "warning", "trace", "debug", "info", "error", "fatal", "panic")
	switch level {
	case "trace":
		return "debug"
	case "warning":
		return "warn"
	case "fatal", "panic":
		return "error"
	}
	return level
}

func logFormat(e *ratelimitEnv) string {
	if e.choice("LOG_FORMAT", "text", "json") == "json" {
		return "ratelimit-json"
	}
	return ""
}

func rulesFolder(e *ratelimitEnv) string {
	if wantsXDS(e) {
		return ""
	}
	app := e.text("RUNTIME_APPDIRECTORY", "")
	if _, isSet := e.values["RUNTIME_APPDIRECTORY"]; !isSet {
		app = "config"
	}
	return filepath.Join(e.text("RUNTIME_ROOT", "/srv/runtime_data/current"), e.text("RUNTIME_SUBDIRECTORY", ""), app)
}

func xdsAddress(e *ratelimitEnv) string {
	if !wantsXDS(e) {
		return ""
	}
	return e.text("CONFIG_GRPC_XDS_SERVER_URL", "localhost:18000")
}

func xdsWait(e *ratelimitEnv) string {
	if e.isOn("FORCE_START_WITHOUT_INITIAL_CONFIG") {
		return ""
	}
	return "0s"
}

func limitHeaders(e *ratelimitEnv) string {
	if !e.isOn("LIMIT_RESPONSE_HEADERS_ENABLED") {
		return ""
	}
	return strings.Join([]string{
		e.text("LIMIT_LIMIT_HEADER", "RateLimit-Limit"),
		e.text("LIMIT_REMAINING_HEADER", "RateLimit-Remaining"),
		e.text("LIMIT_RESET_HEADER", "RateLimit-Reset"),
	}, ",")
}

// milliseconds reads the mapping file for the unit of response times, and warns of what else it asks for.
func milliseconds(e *ratelimitEnv) string {
	path := e.text("PROMETHEUS_MAPPER_YAML", "")
	if path == "" {
		return strconv.FormatBool(e.isOn("PROMETHEUS_RESPONSE_TIME_AS_MILLISECONDS"))
	}
	var mapper ratelimitstats.Mapper
	text, err := os.ReadFile(path)
	if err == nil {
		mapper, err = ratelimitstats.ReadMapper(text)
	}
	if err != nil {
		e.note(slog.LevelWarn, "cannot read PROMETHEUS_MAPPER_YAML; metrics have the stock names, and times are in seconds", "error", err)
	}
	if len(mapper.Unsupported) > 0 {
		e.note(slog.LevelWarn, "not supported: PROMETHEUS_MAPPER_YAML has mappings of its own; metrics have only the stock names and labels",
			"mappings", strings.Join(mapper.Unsupported, " "))
	}
	return strconv.FormatBool(mapper.Milliseconds)
}

func statsdURL(e *ratelimitEnv) string {
	var server url.URL
	isOnByDefault := e.values["USE_STATSD"] == "" && !e.isOn("USE_PROMETHEUS")
	switch {
	case e.isOn("USE_DOG_STATSD"):
		server.Scheme = "dogstatsd"
	case e.isOn("USE_STATSD") || isOnByDefault:
		server.Scheme = e.choice("STATSD_PROTOCOL", "tcp", "udp")
	default:
		return ""
	}
	server.Host = address("STATSD_HOST", "localhost", "STATSD_PORT", "8125")(e)

	tags, ok := parsePairs(e.text("EXTRA_TAGS", ""), ":")
	if !ok {
		e.refuse("EXTRA_TAGS", "write NAME:VALUE,NAME:VALUE")
	}
	query := url.Values{}
	for name, value := range tags {
		query.Set(name, value)
	}
	server.RawQuery = query.Encode()
	e.note(slog.LevelInfo, "statsd gets the rate limit counters and response times, but no figures on Go or on the Redis pool", "server", server.Host)
	return server.String()
}

func tracingSwitch(e *ratelimitEnv) string {
	if e.values["TRACING_ENABLED"] == "" || e.given["tracing-endpoint"] {
		return ""
	}
	return strconv.FormatBool(e.isOn("TRACING_ENABLED"))
}

// noteTracingByOTEL tells of spans that envoyproxy/ratelimit would not have sent.
func (e *ratelimitEnv) noteTracingByOTEL() {
	wasAskedFor := e.values["TRACING_ENABLED"] != "" || e.given["tracing"] || e.given["tracing-endpoint"]
	if !wasAskedFor && otelAsksForTraces(func(name string) string { return e.values[name] }) {
		e.note(slog.LevelWarn, "the OTEL_* variables turn tracing on; set TRACING_ENABLED to true to keep it, or to false to turn it off")
	}
}

func tracingProtocol(e *ratelimitEnv) string {
	if e.values["TRACING_EXPORTER_PROTOCOL"] == "" {
		return ""
	}
	return e.choice("TRACING_EXPORTER_PROTOCOL", "http", "grpc")
}

// tracingSampleRate takes a rate above 1 for 1, and one below 0 for 0, as envoyproxy/ratelimit does.
func tracingSampleRate(e *ratelimitEnv) string {
	rate, err := strconv.ParseFloat(e.number("TRACING_SAMPLING_RATE"), 64)
	if err != nil {
		return ""
	}
	return strconv.FormatFloat(min(max(rate, 0), 1), 'f', -1, 64)
}

func tracingAttributes(e *ratelimitEnv) string {
	var pairs []string
	add := func(key, value string) {
		if value != "" {
			pairs = append(pairs, key+"="+strings.ReplaceAll(value, ",", "_"))
		}
	}
	defaultName := "RateLimit"
	if e.values["OTEL_SERVICE_NAME"] != "" || strings.Contains(e.values["OTEL_RESOURCE_ATTRIBUTES"], "service.name=") {
		defaultName = ""
	}
	add("service.name", e.text("TRACING_SERVICE_NAME", defaultName))
	add("service.namespace", e.text("TRACING_SERVICE_NAMESPACE", ""))
	add("service.instance.id", e.text("TRACING_SERVICE_INSTANCE_ID", ""))
	return strings.Join(pairs, ",")
}
