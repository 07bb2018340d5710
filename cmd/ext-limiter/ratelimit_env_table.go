package main

import (
	"strconv"
	"strings"
)

// A variableRow says what becomes of some variables of envoyproxy/ratelimit.
type variableRow struct {
	names   string // with spaces between them; NAME_* stands for all that start so
	verdict verdict
	applies condition // nil is always

	// For those that are honoured:
	flag  string
	value flagValue

	// For the others:
	reason string
}

type verdict uint8

const (
	honoured    verdict = iota // they set a flag
	ignored                    // nothing is lost, and the log names them
	unsupported                // something is lost, but neither results nor security: the log warns
	refused                    // the service does not start
)

// A flagValue returns the value of a flag, or "" to leave its default.
type flagValue func(*ratelimitEnv) string

type condition func(*ratelimitEnv) bool

// ratelimitVariables returns every variable that envoyproxy/ratelimit reads.
// Others are never refused, since Kubernetes sets variables such as REDIS_PORT for each Service.
func ratelimitVariables() []variableRow {
	const xds = "CONFIG_GRPC_XDS_"
	return []variableRow{
		// Ports
		derive("http", "HOST PORT", address("HOST", "", "PORT", "8080")),
		derive("grpc", "GRPC_HOST GRPC_PORT GRPC_UDS", grpcAddress),
		derive("admin", "DEBUG_HOST DEBUG_PORT", address("DEBUG_HOST", "127.0.0.1", "DEBUG_PORT", "6070")), // its pages show callers' values
		copyDuration("grpc-max-age", "GRPC_MAX_CONNECTION_AGE", "24h"),
		copyDuration("grpc-max-age-grace", "GRPC_MAX_CONNECTION_AGE_GRACE", "1h"),
		derive("tls-cert", "GRPC_SERVER_USE_TLS GRPC_SERVER_TLS_CERT", tlsFile("GRPC_SERVER_TLS_CERT")).when(usesTLS),
		derive("tls-key", "GRPC_SERVER_TLS_KEY", tlsFile("GRPC_SERVER_TLS_KEY")).when(usesTLS),
		copyText("tls-client-ca", "GRPC_CLIENT_TLS_CACERT").when(usesTLS),
		copyText("tls-client-san", "GRPC_CLIENT_TLS_SAN").when(usesTLS),
		ignore("GRPC_SERVER_TLS_CA_CERT", "envoyproxy/ratelimit does not read it either; to require client certificates, set GRPC_CLIENT_TLS_CACERT"),

		// Log
		derive("log-level", "LOG_LEVEL", logLevel),
		derive("log-format", "LOG_FORMAT", logFormat),

		// Rules
		derive("rules", "CONFIG_TYPE RUNTIME_ROOT RUNTIME_SUBDIRECTORY RUNTIME_APPDIRECTORY", rulesFolder),
		ignore("RUNTIME_WATCH_ROOT RUNTIME_IGNOREDOTFILES MERGE_DOMAIN_CONFIG", "rule files always reload when they change, hidden files are always skipped, and files may always share a domain"),
		copySwitch("ready-needs-rules", "HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED"),
		derive("xds", xds+"SERVER_URL", xdsAddress),
		derive("xds-wait", "FORCE_START_WITHOUT_INITIAL_CONFIG", xdsWait).when(usesXDS),
		copyText("xds-node", xds+"NODE_ID").when(usesXDS),
		copyText("xds-metadata", xds+"NODE_METADATA").when(usesXDS),
		copyText("xds-headers", xds+"CLIENT_ADDITIONAL_HEADERS").when(usesXDS),
		copyNumber("xds-max-bytes", "XDS_CLIENT_MAX_MSG_SIZE_IN_BYTES").when(usesXDS),
		copySwitch("xds-tls", xds+"SERVER_USE_TLS").when(usesXDS),
		copyText("xds-tls-ca", xds+"SERVER_TLS_CACERT").when(usesXDSWithTLS),
		copyText("xds-tls-cert", xds+"CLIENT_TLS_CERT").when(usesXDSWithTLS),
		copyText("xds-tls-key", xds+"CLIENT_TLS_KEY").when(usesXDSWithTLS),
		copyText("xds-tls-server-name", xds+"SERVER_TLS_SAN").when(usesXDSWithTLS),
		ignore(xds+"SERVER_CONNECT_RETRY_INTERVAL XDS_CLIENT_BACKOFF_*", "the service always reconnects to the xDS server within 4 s"),

		// Redis
		refuse("BACKEND_TYPE", "only Redis can be the backend; point REDIS_URL at one, and remove this variable").when(wantsOtherBackend),
		ignore("MEMCACHE_*", "Memcached is not used"),
		derive("redis", "REDIS_URL REDIS_SOCKET_TYPE REDIS_TYPE REDIS_AUTH REDIS_SENTINEL_AUTH REDIS_TLS", redisURL),
		copyText("redis-tls-ca", "REDIS_TLS_CACERT").when(usesRedisWithTLS),
		copyText("redis-tls-cert", "REDIS_TLS_CLIENT_CERT").when(usesRedisWithTLS),
		copyText("redis-tls-key", "REDIS_TLS_CLIENT_KEY").when(usesRedisWithTLS),
		copySwitch("redis-tls-any-name", "REDIS_TLS_SKIP_HOSTNAME_VERIFICATION").when(usesRedisWithTLS),
		copyText("redis-prefix", "CACHE_KEY_PREFIX"),
		warn("REDIS_PERSECOND REDIS_PERSECOND_*", "there is no second Redis, so the load of per-second limits moves to the first").when(isTrue("REDIS_PERSECOND")),
		ignore("REDIS_POOL_SIZE REDIS_PIPELINE_WINDOW REDIS_PIPELINE_LIMIT REDIS_CLUSTER_PIPELINE_PARALLELISM REDIS_TIMEOUT "+
			"REDIS_POOL_ON_EMPTY_BEHAVIOR REDIS_STARTUP_* EXPIRATION_JITTER_MAX_SECONDS LOCAL_CACHE_SIZE_IN_BYTES", "the connection to Redis needs no tuning"),
		ignore("REDIS_HEALTH_CHECK_ACTIVE_CONNECTION", "the service keeps limiting without Redis, so it stays healthy"),

		// Answers
		copySwitch("shadow", "SHADOW_MODE"),
		copySwitch("quota-mode", "QUOTA_MODE"),
		copySwitch("echo-request", "RESPONSE_DYNAMIC_METADATA"),
		derive("limit-headers", "LIMIT_RESPONSE_HEADERS_ENABLED LIMIT_LIMIT_HEADER LIMIT_REMAINING_HEADER LIMIT_RESET_HEADER", limitHeaders),
		refuse("LIMIT_PER_UNIT_HEADERS_ENABLED", "these headers are not supported; remove the variable. To get headers for every limit, write response: {headers: ietf} in the rules").
			when(isTrue("LIMIT_PER_UNIT_HEADERS_ENABLED")),
		refuse("LIMIT_REQUEST_HEADERS_ENABLED", "headers for the upstream are not supported; remove the variable").when(isTrue("LIMIT_REQUEST_HEADERS_ENABLED")),
		ignore("STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", "a refused request never charges a limit"),
		ignore("USE_CALENDAR_MONTH_RATE_LIMIT", "months always follow the calendar"),

		// Metrics and traces
		copySwitch("ratelimit-metrics", "USE_PROMETHEUS").when(keepsStats),
		derive("metrics", "PROMETHEUS_ADDR", func(e *ratelimitEnv) string { return e.text("PROMETHEUS_ADDR", ":9090") }).when(usesPrometheus),
		copyText("metrics-path", "PROMETHEUS_PATH").when(usesPrometheus),
		derive("ratelimit-metrics-ms", "PROMETHEUS_RESPONSE_TIME_AS_MILLISECONDS PROMETHEUS_MAPPER_YAML", milliseconds).when(usesPrometheus),
		copyNumber("near-limit-ratio", "NEAR_LIMIT_RATIO"),
		derive("statsd", "USE_STATSD USE_DOG_STATSD STATSD_HOST STATSD_PORT STATSD_PROTOCOL EXTRA_TAGS DISABLE_STATS", statsdURL).when(keepsStats),
		copyDuration("statsd-interval", "STATS_FLUSH_INTERVAL", ""),
		warn("USE_DOG_STATSD_MOGRIFIERS DOG_STATSD_MOGRIFIER_*", "statsd names are sent whole, and are not turned into tags"),
		warn("SANITIZE_DESCRIPTOR_METRIC_DOTS", "in the names of metrics, only the dots of IPv4 addresses are replaced").when(isTrue("SANITIZE_DESCRIPTOR_METRIC_DOTS")),
		derive("tracing", "TRACING_ENABLED", tracingSwitch),
		derive("tracing-protocol", "TRACING_EXPORTER_PROTOCOL", tracingProtocol).when(mayTrace),
		derive("tracing-sample-rate", "TRACING_SAMPLING_RATE", tracingSampleRate).when(mayTrace),
		derive("tracing-attributes", "TRACING_SERVICE_NAME TRACING_SERVICE_NAMESPACE TRACING_SERVICE_INSTANCE_ID", tracingAttributes).when(mayTrace),
	}
}

func derive(flag, names string, value flagValue) variableRow {
	return variableRow{names: names, verdict: honoured, flag: flag, value: value}
}

func copyText(flag, name string) variableRow {
	return derive(flag, name, func(e *ratelimitEnv) string { return e.text(name, "") })
}

func copySwitch(flag, name string) variableRow {
	return derive(flag, name, func(e *ratelimitEnv) string { return strconv.FormatBool(e.isOn(name)) })
}

func copyDuration(flag, name, fallback string) variableRow {
	return derive(flag, name, func(e *ratelimitEnv) string { return e.duration(name, fallback) })
}

func copyNumber(flag, name string) variableRow {
	return derive(flag, name, func(e *ratelimitEnv) string { return e.number(name) })
}

func ignore(names, reason string) variableRow {
	return variableRow{names: names, verdict: ignored, reason: reason}
}

func warn(names, reason string) variableRow {
	return variableRow{names: names, verdict: unsupported, reason: reason}
}

func refuse(names, reason string) variableRow {
	return variableRow{names: names, verdict: refused, reason: reason}
}

func (r variableRow) appliesTo(e *ratelimitEnv) bool { return r.applies == nil || r.applies(e) }

// when makes a row count only under a condition. Otherwise the log names its variables as ignored.
func (r variableRow) when(applies condition) variableRow {
	r.applies = applies
	return r
}

func isTrue(name string) condition { return func(e *ratelimitEnv) bool { return e.isOn(name) } }

func usesTLS(e *ratelimitEnv) bool { return e.isOn("GRPC_SERVER_USE_TLS") || e.given["tls-cert"] }

func wantsXDS(e *ratelimitEnv) bool {
	return e.choice("CONFIG_TYPE", "FILE", "GRPC_XDS_SOTW") == "GRPC_XDS_SOTW"
}

func usesXDS(e *ratelimitEnv) bool { return wantsXDS(e) || e.given["xds"] }

func usesXDSWithTLS(e *ratelimitEnv) bool {
	return usesXDS(e) && e.isOn("CONFIG_GRPC_XDS_SERVER_USE_TLS")
}

func usesRedisWithTLS(e *ratelimitEnv) bool { return !e.given["redis"] && e.isOn("REDIS_TLS") }

func wantsOtherBackend(e *ratelimitEnv) bool {
	return !strings.EqualFold(e.text("BACKEND_TYPE", "redis"), "redis") && !e.given["redis"]
}

func keepsStats(e *ratelimitEnv) bool { return !e.isOn("DISABLE_STATS") }

func usesPrometheus(e *ratelimitEnv) bool { return keepsStats(e) && e.isOn("USE_PROMETHEUS") }

// mayTrace is true without TRACING_ENABLED too, since a flag or OTEL_* can turn tracing on.
func mayTrace(e *ratelimitEnv) bool { return tracingSwitch(e) != "false" || e.given["tracing"] }
