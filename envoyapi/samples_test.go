package envoyapi

import (
	"fmt"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	alsv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// The messages in this file have the shape and size of those that Envoy sends.

// byUser maps HTTP requests to the descriptor user=NAME.
const byUser = "authz: {descriptors: [[{key: user, from: header.x-user}]]}\n"

func headerMap(namesAndValues ...string) *corev3.HeaderMap {
	m := new(corev3.HeaderMap)
	for i := 0; i < len(namesAndValues); i += 2 {
		m.Headers = append(m.Headers, &corev3.HeaderValue{Key: namesAndValues[i], RawValue: []byte(namesAndValues[i+1])})
	}
	return m
}

// browserHeaders returns 30 headers.
func browserHeaders(user string) *corev3.HeaderMap {
	return headerMap(
		":authority", "shop.example.com", ":path", "/cart/items?page=2", ":method", "GET", ":scheme", "https",
		"user-agent", "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
		"accept", "application/json, text/plain, */*", "accept-encoding", "gzip, deflate, br, zstd", "accept-language", "en-GB,en;q=0.9",
		"authorization", "Bearer "+strings.Repeat("t", 400), "cookie", "session="+strings.Repeat("c", 200),
		"cache-control", "no-cache", "pragma", "no-cache", "priority", "u=1, i", "dnt", "1",
		"origin", "https://shop.example.com", "referer", "https://shop.example.com/cart",
		"sec-ch-ua", `"Chromium";v="140", "Not=A?Brand";v="24"`, "sec-ch-ua-mobile", "?0", "sec-ch-ua-platform", `"Linux"`,
		"sec-fetch-dest", "empty", "sec-fetch-mode", "cors", "sec-fetch-site", "same-origin",
		"traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "tracestate", "shop=1",
		"x-forwarded-for", "203.0.113.9", "x-forwarded-proto", "https", "x-forwarded-port", "443", "x-envoy-external-address", "203.0.113.9",
		"x-request-id", "1a1c76dd-a486-4b6a-91b5-e3bbcd754cc0", "x-user", user)
}

const (
	socketJSON = `{"socket_address": {"address": "203.0.113.9", "port_value": 44574}}`
	claimsJSON = `{"filter_metadata": {"envoy.filters.http.jwt_authn": {"payload":
		{"sub": "ada", "admin": true, "aud": ["a", "b"], "org": {"id": 7}, "nothing": null}}}}`
)

func sampleCheck(t testing.TB, user string) *authv3.CheckRequest {
	check := fromJSON(t, []byte(`{"attributes": {
		"source": {"address": `+socketJSON+`, "principal": "spiffe://shop/web"}, "destination": {"address": `+socketJSON+`},
		"request": {"time": "2027-01-02T10:00:00.302Z", "http": {"id": "16965835888822500823", "method": "GET",
			"path": "/cart/items?page=2", "host": "shop.example.com", "scheme": "https", "protocol": "HTTP/2"}},
		"context_extensions": {"domain": "d"}, "metadata_context": {}, "route_metadata_context": {}}}`), new(authv3.CheckRequest))
	check.Attributes.Request.Http.HeaderMap = browserHeaders(user)
	return check
}

func procAttributes(t testing.TB, members string) map[string]*structpb.Struct {
	return map[string]*structpb.Struct{procNamespace: fromJSON(t, []byte("{"+members+"}"), new(structpb.Struct))}
}

func sampleProcRequest(t testing.TB, user string) *procv3.ProcessingRequest {
	return &procv3.ProcessingRequest{
		Request:    &procv3.ProcessingRequest_RequestHeaders{RequestHeaders: &procv3.HttpHeaders{Headers: browserHeaders(user), EndOfStream: true}},
		Attributes: procAttributes(t, `"source.address": "203.0.113.9:44574", "connection.subject_peer_certificate": "CN=web"`),
	}
}

func sampleProcResponse(t testing.TB, headers ...string) *procv3.ProcessingRequest {
	return &procv3.ProcessingRequest{
		Request:    &procv3.ProcessingRequest_ResponseHeaders{ResponseHeaders: &procv3.HttpHeaders{Headers: headerMap(headers...)}},
		Attributes: procAttributes(t, `"response.flags": 0, "response.code_details": "via_upstream", "upstream.request_attempt_count": 1`),
	}
}

// sampleEntry is the entry of a request that got status, and had that metadata from ext_authz.
func sampleEntry(t testing.TB, status int, metadata *structpb.Struct) *accesslogv3.HTTPAccessLogEntry {
	entry := fromJSON(t, fmt.Appendf(nil, `{"common_properties": {
		"downstream_remote_address": %[1]s, "downstream_local_address": %[1]s, "downstream_direct_remote_address": %[1]s,
		"upstream_remote_address": %[1]s, "upstream_local_address": %[1]s, "upstream_cluster": "upstream",
		"start_time": "2027-01-02T10:00:00.302Z", "time_to_last_rx_byte": "0.000067s",
		"time_to_first_upstream_tx_byte": "0.002545s", "time_to_last_upstream_tx_byte": "0.002546s",
		"time_to_first_upstream_rx_byte": "0.002754s", "time_to_last_upstream_rx_byte": "0.002807s",
		"time_to_first_downstream_tx_byte": "0.002796s", "time_to_last_downstream_tx_byte": "0.002830s", "duration": "0.002842s",
		"upstream_request_attempt_count": 1, "stream_id": "1a1c76dd-a486-4b6a-91b5-e3bbcd754cc0", "access_log_type": "DownstreamEnd",
		"downstream_wire_bytes_sent": 167, "downstream_wire_bytes_received": 118, "upstream_wire_bytes_sent": 297, "upstream_wire_bytes_received": 118},
	"protocol_version": "HTTP2",
	"request": {"request_method": "GET", "scheme": "https", "authority": "shop.example.com", "path": "/cart/items?page=2",
		"user_agent": "Mozilla/5.0 (X11; Linux x86_64)", "forwarded_for": "203.0.113.9", "request_id": "1a1c76dd-a486-4b6a-91b5-e3bbcd754cc0"},
	"response": {"response_code": %[2]d, "response_headers_bytes": 136, "response_body_bytes": 2, "response_code_details": "via_upstream"}}`,
		socketJSON, status), new(accesslogv3.HTTPAccessLogEntry))
	entry.CommonProperties.Metadata = &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{"envoy.filters.http.ext_authz": metadata}}
	return entry
}

func batchOf(entries ...*accesslogv3.HTTPAccessLogEntry) proto.Message {
	return &alsv3.StreamAccessLogsMessage{LogEntries: &alsv3.StreamAccessLogsMessage_HttpLogs{
		HttpLogs: &alsv3.StreamAccessLogsMessage_HTTPAccessLogEntries{LogEntry: entries},
	}}
}
