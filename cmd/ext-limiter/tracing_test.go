package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestTracingSettings(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://c:1 "
	for _, test := range []struct{ flags, variables, want string }{
		{"", "OTEL_SERVICE_NAME=a", "off"},
		{"", endpoint, "grpc=false endpoint="},
		{"", "OTEL_TRACES_EXPORTER=otlp OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "grpc=true endpoint="},
		{"", endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf", "grpc=false endpoint="},
		{"", endpoint + "OTEL_SDK_DISABLED=TRUE", "off"},
		{"", endpoint + "OTEL_TRACES_EXPORTER=none", "off"},
		{"", endpoint + "OTEL_TRACES_EXPORTER=zipkin", "must be otlp or none"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=c:4318", "must be an http or https URL with no password or query"},
		{"--tracing=false", endpoint, "off"},
		{"--tracing --tracing-protocol http", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "grpc=false endpoint="},
		{"--tracing-endpoint http://own:1/", endpoint + "OTEL_SDK_DISABLED=true", "endpoint=http://own:1/v1/traces"},
		{"--tracing-endpoint https://own/spans", "", "endpoint=https://own/spans"},
	} {
		var c cli
		if _, err := newParser(&c).Parse(strings.Fields("serve --rules r " + test.flags)); err != nil {
			t.Fatal(err)
		}
		variables := newRatelimitEnv(strings.Fields(test.variables)).values
		getenv := func(name string) string { return variables[name] }
		config, err := c.Serve.Tracing.config(getenv)
		got := fmt.Sprintf("grpc=%v endpoint=%s", config.GRPC, config.Endpoint)
		switch {
		case !c.Serve.Tracing.isOn(getenv):
			got = "off"
		case err != nil:
			got = err.Error()
		}
		if !strings.HasSuffix(got, test.want) {
			t.Errorf("%s %s: got %s, want %s", test.variables, test.flags, got, test.want)
		}
	}
}
