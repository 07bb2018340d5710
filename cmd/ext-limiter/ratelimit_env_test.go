package main

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
)

// asRatelimit parses a command line with variables, and returns every flag as " name=value " and the log.
func asRatelimit(t *testing.T, commandLine, variables string) (flags, log string, err error) {
	t.Helper()
	var c cli
	command, err := parseCommandLine(&c, strings.Fields(commandLine), strings.Fields(variables))
	if err != nil {
		return "", "", err
	}
	for _, flag := range command.Flags() {
		flags += fmt.Sprintf(" %s=%v ", flag.Name, reflect.Indirect(flag.Target))
	}
	var text strings.Builder
	logNotes(t.Context(), slog.New(slog.NewTextHandler(&text, &slog.HandlerOptions{Level: slog.LevelError})), c.Serve.notes)
	return flags, text.String(), nil
}

func TestRatelimitsVariablesBecomeFlags(t *testing.T) {
	const xds = "CONFIG_TYPE=GRPC_XDS_SOTW "
	for variables, want := range map[string]string{
		"": "rules=/srv/runtime_data/current/config http=:8080 grpc=:8081 admin=127.0.0.1:6070 log-level=WARN " +
			"grpc-max-age=24h0m0s grpc-max-age-grace=1h0m0s statsd=tcp://localhost:8125 xds= metrics=",
		"RUNTIME_ROOT=/data RUNTIME_SUBDIRECTORY=ratelimit":          "rules=/data/ratelimit/config",
		"RUNTIME_ROOT=/data RUNTIME_APPDIRECTORY=":                   "rules=/data",
		"HOST=:: PORT=1 GRPC_HOST=h GRPC_PORT=2 DEBUG_HOST=0.0.0.0":  "http=[::]:1 grpc=h:2 admin=0.0.0.0:6070",
		"GRPC_UDS=/run/s GRPC_MAX_CONNECTION_AGE=1m":                 "grpc=unix:///run/s grpc-max-age=1m0s",
		"LOG_LEVEL=Trace LOG_FORMAT=JSON":                            "log-level=DEBUG log-format=ratelimit-json",
		"SHADOW_MODE=1 QUOTA_MODE=true RESPONSE_DYNAMIC_METADATA=T":  "shadow=true quota-mode=true echo-request=true",
		"LIMIT_RESPONSE_HEADERS_ENABLED=true LIMIT_RESET_HEADER=X-R": "limit-headers=[RateLimit-Limit X-R]",
		"GRPC_SERVER_TLS_CERT=c GRPC_CLIENT_TLS_CACERT=ca":           "tls-cert= tls-client-ca=",
		"REDIS_PORT=tcp://10.0.0.1:6379 BACKEND_TYPE=redis":          "redis=",

		"GRPC_SERVER_USE_TLS=true GRPC_SERVER_TLS_CERT=c GRPC_SERVER_TLS_KEY=k GRPC_CLIENT_TLS_CACERT=ca GRPC_CLIENT_TLS_SAN=n": "tls-cert=c tls-key=k tls-client-ca=ca tls-client-san=[n]",

		xds + "RUNTIME_ROOT=/data":                          "rules= xds=localhost:18000 xds-node=default xds-wait=0s",
		xds + "FORCE_START_WITHOUT_INITIAL_CONFIG=true":     "xds-wait=5s",
		xds + "CONFIG_GRPC_XDS_CLIENT_TLS_CERT=c":           "xds-tls=false xds-tls-cert=",
		xds + "XDS_CLIENT_MAX_MSG_SIZE_IN_BYTES=1000000000": "xds-max-bytes=1000000000",

		"REDIS_URL=r:1 REDIS_SOCKET_TYPE=tcp REDIS_AUTH=p@ss CACHE_KEY_PREFIX=a_":             "redis=redis://:p%40ss@r:1 redis-prefix=a_",
		"REDIS_URL=/run/r REDIS_AUTH=u:p:q":                                                   "redis=unix://u:p%3Aq@/run/r",
		"REDIS_URL=redis://r:1/2 REDIS_TLS=true":                                              "redis=rediss://r:1/2",
		"REDIS_URL=a:1,b:2 REDIS_TYPE=cluster REDIS_TLS=true REDIS_TLS_CACERT=ca":             "redis=rediss+cluster://a:1?addr=b%3A2 redis-tls-ca=ca",
		"REDIS_URL=m,a:1,b:2 REDIS_TYPE=SENTINEL REDIS_AUTH=u:p REDIS_SENTINEL_AUTH=sentinel": "redis=redis+sentinel://:sentinel@a:1?addr=b%3A2&master_name=m&password=p&username=u",

		"TRACING_ENABLED=true TRACING_EXPORTER_PROTOCOL=GRPC TRACING_SAMPLING_RATE=7": "tracing=true tracing-protocol=grpc tracing-sample-rate=1",
		"TRACING_ENABLED=false TRACING_SERVICE_NAME=a":                                "tracing=false tracing-attributes=",
		"TRACING_SERVICE_NAMESPACE=n":                                                 "tracing-attributes=service.name=RateLimit,service.namespace=n",
		"OTEL_SERVICE_NAME=own":                                                       "tracing-attributes=",

		"USE_PROMETHEUS=true NEAR_LIMIT_RATIO=0.5":              "ratelimit-metrics=true metrics=:9090 statsd= near-limit-ratio=0.5",
		"USE_PROMETHEUS=true DISABLE_STATS=true":                "ratelimit-metrics=false metrics= statsd=",
		"USE_STATSD=false USE_DOG_STATSD=true EXTRA_TAGS=env:a": "statsd=dogstatsd://localhost:8125?env=a",
	} {
		flags, _, err := asRatelimit(t, "/bin/ratelimit", variables)
		for flag := range strings.FieldsSeq(want) {
			if !strings.Contains(flags, " "+flag+" ") {
				t.Errorf("%s: %s is not in %q: %v", variables, flag, flags, err)
			}
		}
	}
}

func TestEachVariableOfTheTableHasAnEffect(t *testing.T) {
	before, _, err := asRatelimit(t, "ratelimit", "REDIS_URL=r:1")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range ratelimitVariables() {
		for listed := range strings.FieldsSeq(row.names) {
			name := strings.Replace(listed, "*", "X", 1)
			hasEffect := func(value string) bool {
				flags, log, err := asRatelimit(t, "ratelimit", "REDIS_URL=r:1 "+name+"="+value)
				return flags != before || strings.Contains(log+fmt.Sprint(err), name)
			}
			if !hasEffect("1") && !hasEffect("0") {
				t.Errorf("%s changes no flag, and neither the log nor an error names it", name)
			}
		}
	}
}

func TestVariablesThatCannotBeHonouredStopTheStart(t *testing.T) {
	for variables, want := range map[string]string{
		"BACKEND_TYPE=memcache":                         "BACKEND_TYPE: only Redis",
		"CONFIG_TYPE=ETCD":                              `CONFIG_TYPE: "ETCD" is not one of`,
		"SHADOW_MODE=yes":                               `SHADOW_MODE: "yes" is not true or false`,
		"GRPC_PORT=tcp://10.0.0.1:80":                   "GRPC_PORT",
		"GRPC_SERVER_USE_TLS=true":                      "GRPC_SERVER_TLS_CERT: TLS is switched on",
		"LIMIT_REQUEST_HEADERS_ENABLED=true":            "not supported",
		"LIMIT_PER_UNIT_HEADERS_ENABLED=true":           "not supported",
		"REDIS_URL=hunter2@r:1":                         "put the password in REDIS_AUTH",
		"REDIS_URL=redis://:hunter2%zz@r:1":             "it is not a URL",
		"REDIS_URL=a:1,b:2":                             "set REDIS_TYPE",
		"REDIS_URL=a:1 REDIS_TYPE=sentinel":             "the master's name",
		"REDIS_URL=/run/r REDIS_TLS=true":               "TLS over a Unix socket",
		"REDIS_URL=r:1 REDIS_SOCKET_TYPE=unix":          "absolute path",
		"REDIS_URL=r:1 REDIS_TLS=on REDIS_AUTH=hunter2": "REDIS_TLS",

		"CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS=hunter2": "NAME:VALUE",
	} {
		_, _, err := asRatelimit(t, "ratelimit", variables)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s and no secret", variables, got, want)
		}
	}
}

func TestOwnFlagsAndVariablesWin(t *testing.T) {
	t.Setenv("EXT_LIMITER_REDIS", "redis://own")
	flags, log, err := asRatelimit(t, "ext-limiter serve --rules own --tls-cert c --tls-key k",
		"RUNTIME_ROOT=/data REDIS_URL=bad REDIS_AUTH=hunter2 GRPC_CLIENT_TLS_CACERT=ca PORT=1")
	for _, want := range []string{" rules=own ", " redis=redis://own ", " tls-client-ca=ca ", " http=:1 "} {
		if !strings.Contains(flags, want) {
			t.Errorf("%s is not in %q: %v", want, flags, err)
		}
	}
	if !strings.Contains(log, "RUNTIME_ROOT REDIS_AUTH REDIS_URL") || strings.Contains(log, "hunter2") {
		t.Errorf("the log must name what was overruled, and no secret:\n%s", log)
	}
}

func TestWhatIsNotSupportedIsAWarning(t *testing.T) {
	flags, log, err := asRatelimit(t, "ratelimit -stray value --drain 1s --other=x",
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://hunter2 REDIS_PERSECOND=true REDIS_PERSECOND_AUTH=hunter2")
	for _, want := range []string{"-stray", "--other", "turn tracing on", "second Redis", "counts alone"} {
		warns := false
		for line := range strings.Lines(log) {
			warns = warns || strings.Contains(line, want) && strings.Contains(line, "WARN")
		}
		if !warns {
			t.Errorf("no warning has %q: %v\n%s", want, err, log)
		}
	}
	if !strings.Contains(flags, " drain=1s ") || strings.Contains(log, "hunter2") {
		t.Errorf("got %s\n%s", flags, log)
	}
}

func TestVariablesCountOnlyForServeInPlaceOfRatelimit(t *testing.T) {
	flags, log, err := asRatelimit(t, "ext-limiter serve --rules r", "PORT=1 SHADOW_MODE=true")
	if !strings.Contains(flags, " http=:8080 ") || !strings.Contains(flags, " shadow=false ") || log != "" {
		t.Errorf("got %s, %v\n%s", flags, err, log)
	}
	if _, _, err := asRatelimit(t, "ratelimit check r", "BACKEND_TYPE=memcache"); err != nil {
		t.Error(err)
	}
}

func TestTheMigrationPageNamesEveryVariable(t *testing.T) {
	listed := strings.Join(found(t, "`([A-Z][A-Z_]+\\*?)`", readPage(t, "migrating-from-ratelimit.md")), " ")
	for _, row := range ratelimitVariables() {
		for name := range strings.FieldsSeq(row.names) {
			if !listsVariable(listed, name) {
				t.Errorf("the page lacks %s", name)
			}
		}
	}
}
