// Package traces_test runs the binary against an OTLP collector.
package traces_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// collector takes spans over HTTP and gRPC, on one port.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	url string
	t   *testing.T

	mu       sync.Mutex
	spans    []span
	requests string // the path and authorization of each
}

// A span has its own attributes and those of its process.
type span struct {
	*tracepb.Span
	attributes map[string]*commonpb.AnyValue
}

func startCollector(t *testing.T) *collector {
	c := &collector{t: t}
	rpc := grpc.NewServer()
	otlp.RegisterTraceServiceServer(rpc, c)
	c.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		c.requests += r.URL.Path + " " + r.Header.Get("Authorization") + "\n"
		c.mu.Unlock()
		if r.ProtoMajor == 2 {
			rpc.ServeHTTP(w, r)
			return
		}
		var request otlp.ExportTraceServiceRequest
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &request); err != nil {
			t.Error(err)
		}
		_, _ = c.Export(r.Context(), &request)
	})
	return c
}

// serve answers HTTP/1 and cleartext HTTP/2 on loopback, and returns the URL.
func serve(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handle)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range request.GetResourceSpans() {
		for _, scope := range process.GetScopeSpans() {
			for _, received := range scope.GetSpans() {
				s := span{received, map[string]*commonpb.AnyValue{}}
				for _, pair := range append(received.GetAttributes(), process.GetResource().GetAttributes()...) {
					s.attributes[pair.GetKey()] = pair.GetValue()
				}
				c.spans = append(c.spans, s)
			}
		}
	}
	return new(otlp.ExportTraceServiceResponse), nil
}

// find returns the spans so far that pick accepts.
func (c *collector) find(pick func(span) bool) (found []span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.spans {
		if pick(s) {
			found = append(found, s)
		}
	}
	return found
}

// stopAndCollect stops the limiter, which must have sent exactly so many spans, with no secret in them.
func (c *collector) stopAndCollect(limiter *rig.Limiter, want int) []span {
	c.t.Helper()
	limiter.Stop()
	spans := c.find(func(s span) bool { return strings.HasPrefix(s.GetName(), "ext-limiter ") })
	if len(spans) != want {
		c.t.Fatalf("got %d spans, want %d: %v", len(spans), want, spans)
	}
	for _, s := range spans {
		if text := prototext.Format(s.Span); strings.Contains(text, secret) {
			c.t.Errorf("a span has a caller's value:\n%s", text)
		}
	}
	return spans
}

func (c *collector) wantRequest(line string) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !strings.Contains(c.requests, line+"\n") {
		c.t.Errorf("no request was %q:\n%s", line, c.requests)
	}
}

// want checks text attributes, written as "key=value key=value". An empty value is an absent attribute.
func (s span) want(t *testing.T, pairs string) {
	t.Helper()
	for pair := range strings.FieldsSeq(pairs) {
		key, want, _ := strings.Cut(pair, "=")
		if got := s.attributes[key].GetStringValue(); got != want {
			t.Errorf("%s: %s is %q, want %q", s.GetName(), key, got, want)
		}
	}
}

func (s span) number(key string) float64 { return s.attributes[key].GetDoubleValue() }

func (s span) parent() string { return fmt.Sprintf("%x-%x", s.GetTraceId(), s.GetParentSpanId()) }
