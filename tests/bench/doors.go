package main

import (
	"fmt"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ext-limiter/ext-limiter/tests/load"
)

// door is the way that a row's calls come in.
type door uint8

const (
	rateLimit door = iota
	extAuthz
	extProc
	jsonDoor
	checkDoor
	throughEnvoy
)

const (
	userHeader = "x-user-id"
	site       = "shop.example.com"
	page       = "/api/v2/catalog/items?category=kitchen&sort=price&page=3"
	browser    = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	requestID  = "6f1c2a9e-53b7-4d08-9a41-c07e5d3b82f6"
)

// traffic describes a round of calls through the row's door.
func (t *trial) traffic() load.Options {
	o := t.options()
	var template []byte
	switch t.door {
	case rateLimit:
		return o
	case extAuthz:
		o.Method, o.Classify, template = authv3.Authorization_Check_FullMethodName, classifyCheck, checkRequest()
	case extProc:
		o.Method, o.Classify = procv3.ExternalProcessor_Process_FullMethodName, classifyProcessing
		template = encode(&procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_RequestHeaders{
			RequestHeaders: &procv3.HttpHeaders{Headers: requestHeaders(), EndOfStream: true},
		}})
		o.Then = [][]byte{encode(&procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_ResponseHeaders{
			ResponseHeaders: &procv3.HttpHeaders{Headers: headerMap(":status", "200", "content-type", "application/json", "content-length", "1482")},
		}})}
	case jsonDoor:
		body := fmt.Sprintf(`{"domain":%q,"descriptors":[{"entries":[{"key":%q,"value":%q}]}]}`, domain, descriptorKey, placeholder)
		o.Addr, o.Method = address(t.ours.httpPort), ""
		template = fmt.Appendf(nil, "POST /json HTTP/1.1\r\nHost: limiter\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	case checkDoor:
		o.Addr, o.Method = address(t.ours.httpPort), ""
		template = fmt.Appendf(nil, "GET /check%s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-For: 203.0.113.7\r\n%s: %s\r\n\r\n", page, site, userHeader, placeholder)
	case throughEnvoy:
		o.Addr, o.Method = address(t.envoyPort), ""
		o.PIDs = append([]int{t.envoyPID}, t.pids...)
		o.Duration = max(o.Duration, quotaReportInterval)
		template = fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\n%s: %s\r\n\r\n", page, site, userHeader, placeholder)
	}
	o.Body = t.bodies(template, t.draw())
	return o
}

func rateLimitRequest(value string, descriptors int) []byte {
	return load.RLSRequest(domain, slices.Repeat([]load.Descriptor{{{descriptorKey, value}}}, descriptors)...)
}

func checkRequest() []byte {
	return encode(&authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		Source:      &authv3.AttributeContext_Peer{Address: socket("203.0.113.7", 51724)},
		Destination: &authv3.AttributeContext_Peer{Address: socket("192.0.2.10", 443)},
		Request: &authv3.AttributeContext_Request{Time: timestamppb.Now(), Http: &authv3.AttributeContext_HttpRequest{
			Id: "13795208463129870412", Method: "GET", Scheme: "https", Host: site, Path: page, Protocol: "HTTP/2", HeaderMap: requestHeaders(),
		}},
		ContextExtensions: map[string]string{"domain": domain},
	}})
}

// requestHeaders are the 30 that a browser's API call has behind a load balancer.
func requestHeaders() *corev3.HeaderMap {
	return headerMap(
		":authority", site,
		":path", page,
		":method", "GET",
		":scheme", "https",
		"user-agent", browser,
		"accept", "application/json, text/plain, */*",
		"accept-encoding", "gzip, deflate, br, zstd",
		"accept-language", "en-GB,en;q=0.9,de;q=0.8",
		"authorization", "Bearer "+strings.Repeat("bm90LWEtdG9rZW4u", 32),
		"cookie", "session="+strings.Repeat("0a1b2c3d", 8)+"; theme=dark; consent=analytics%3Dno; basket=3",
		"cache-control", "no-cache",
		"if-none-match", `W/"5ca-7Hq2mZ0xT4vYb1"`,
		"origin", "https://"+site,
		"referer", "https://"+site+"/catalog/kitchen",
		"priority", "u=1, i",
		"sec-ch-ua", `"Chromium";v="140", "Not=A?Brand";v="24"`,
		"sec-ch-ua-mobile", "?0",
		"sec-ch-ua-platform", `"Linux"`,
		"sec-fetch-dest", "empty",
		"sec-fetch-mode", "cors",
		"sec-fetch-site", "same-origin",
		"traceparent", "00-8d3f5a1c9e7b42d6a0c4e8f21b6d9357-5e2a7c914f0b3d68-01",
		"tracestate", "shop=5e2a7c914f0b3d68",
		"x-client-version", "web/7.42.1",
		userHeader, placeholder,
		"x-forwarded-for", "198.51.100.23,203.0.113.7",
		"x-forwarded-port", "443",
		"x-forwarded-proto", "https",
		"x-envoy-external-address", "203.0.113.7",
		"x-request-id", requestID,
	)
}

func headerMap(namesAndValues ...string) *corev3.HeaderMap {
	var m corev3.HeaderMap
	for pair := range slices.Chunk(namesAndValues, 2) {
		m.Headers = append(m.Headers, &corev3.HeaderValue{Key: pair[0], RawValue: []byte(pair[1])})
	}
	return &m
}

func socket(ip string, port uint32) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: ip, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: port},
	}}}
}

// encode is for messages that this program spells out, which are valid.
func encode(m proto.Message) []byte {
	b, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return b
}

func classifyCheck(msg []byte) load.Verdict {
	var reply authv3.CheckResponse
	err := proto.Unmarshal(msg, &reply)
	return verdict(err, reply.GetStatus().GetCode() == 0)
}

func classifyProcessing(msg []byte) load.Verdict {
	var reply procv3.ProcessingResponse
	err := proto.Unmarshal(msg, &reply)
	return verdict(err, reply.GetRequestHeaders() != nil)
}

func verdict(err error, admitted bool) load.Verdict {
	switch {
	case err != nil:
		return load.Failed
	case admitted:
		return load.OK
	}
	return load.OverLimit
}
