package envoyapi

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/metadata"
)

// A procStream is Envoy's end of one request.
type procStream struct {
	procv3.ExternalProcessor_ProcessClient
	t testing.TB
}

func (f *fixture) openProc(md ...string) procStream {
	stream, err := procv3.NewExternalProcessorClient(f.conn).Process(metadata.AppendToOutgoingContext(f.t.Context(), md...))
	if err != nil {
		f.t.Fatal(err)
	}
	return procStream{stream, f.t}
}

func (p procStream) ask(message *procv3.ProcessingRequest) *procv3.ProcessingResponse {
	p.t.Helper()
	if err := p.Send(message); err != nil {
		p.t.Fatal(err)
	}
	answer, err := p.Recv()
	if err != nil {
		p.t.Fatal(err)
	}
	return answer
}

func (p procStream) expectEnd() {
	p.t.Helper()
	if answer, err := p.Recv(); !errors.Is(err, io.EOF) {
		p.t.Errorf("got %v, %v; want the stream to end with OK", answer, err)
	}
}

// begun returns the stream of a request that was admitted.
func (f *fixture) begun(md ...string) procStream {
	f.t.Helper()
	p := f.openProc(md...)
	if answer := p.ask(sampleProcRequest(f.t, "u")); answer.GetRequestHeaders() == nil {
		f.t.Fatalf("got %v, want the request admitted", answer)
	}
	return p
}

func (f *fixture) expectProcRefusal(reason string, md ...string) {
	f.t.Helper()
	p := f.openProc(md...)
	answer := p.ask(sampleProcRequest(f.t, "u"))
	got := answer.GetDynamicMetadata().GetFields()[procNamespace].GetStructValue().GetFields()[reasonKey].GetStringValue()
	if got != reason || answer.GetImmediateResponse() == nil {
		f.t.Errorf("got %v, want a refusal for %s", answer, reason)
	}
	p.expectEnd()
}

func TestProcStaysOnlyAsLongAsARuleNeeds(t *testing.T) {
	withRules(t, byUser+`descriptors: [{key: user, value: other, flow: [{limit: 1}]}]`, func(_ *testing.T, f *fixture) {
		f.begun().expectEnd()
	})
	withRules(t, byUser+oneAnHour, func(t *testing.T, f *fixture) {
		p := f.begun()
		headers := p.ask(sampleProcResponse(t, ":status", "200")).GetResponseHeaders().GetResponse().GetHeaderMutation().GetSetHeaders()
		if got := spellHeaders(headers); got != "x-ratelimit-limit=1 x-ratelimit-remaining=0 x-ratelimit-reset=3600" {
			t.Errorf("the response gets %s", got)
		}
		p.expectEnd()
	})
}

const oneSlot = byUser + `descriptors: [{key: user, flow: [{concurrency: 1, max_hold: 1h}]}]`

func TestProcHoldsTheSlotThroughBodiesToTheTrailers(t *testing.T) {
	withRules(t, oneSlot, func(t *testing.T, f *fixture) {
		p := f.begun()
		for _, kind := range []string{"request_body", "request_trailers", "response_headers", "response_body", "response_trailers"} {
			f.expectProcRefusal("concurrency")
			answer := p.ask(fromJSON(t, []byte(`{"`+kind+`": {}}`), new(procv3.ProcessingRequest))).ProtoReflect()
			if got := answer.WhichOneof(answer.Descriptor().Oneofs().ByName("response")); string(got.Name()) != kind {
				t.Errorf("%s was answered as %s", kind, got.Name())
			}
		}
		f.begun()
	})
}

func TestProcWaitsNoLongerThanTheMessageTimeout(t *testing.T) {
	withRules(t, byUser+`descriptors: [{key: user, flow: [{limit: 2, queue: 1m}]}]`, func(t *testing.T, f *fixture) {
		f.begun()
		f.expectProcRefusal("past_deadline")
		f.expectProcRefusal("past_deadline", timeoutKey, "soon")
		f.expectMetric(`bad_requests_total{cause="bad_message_timeout",door="ext_proc"} 1`)
		began := time.Now()
		if f.begun(timeoutKey, "1s"); time.Since(began) != 500*time.Millisecond {
			t.Errorf("held for %v", time.Since(began))
		}
	})
}

func TestProcHalfCloseEndsAHold(t *testing.T) {
	withRules(t, byUser+`descriptors: [{key: user, flow: [{limit: 1, queue: 1m}, {concurrency: 2}]}]`, func(t *testing.T, f *fixture) {
		f.begun()
		p := f.openProc(timeoutKey, "1m")
		if err := p.Send(sampleProcRequest(t, "u")); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		f.expectMetric("held_calls 1")
		if err := p.CloseSend(); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		began := time.Now()
		if f.begun(timeoutKey, "1m"); time.Since(began) != time.Second {
			t.Errorf("held for %v, want the turn that was given up", time.Since(began))
		}
	})
}

func TestProcLatencyLeavesOutWhatTheClientTakes(t *testing.T) {
	const rules = byUser + `descriptors: [{key: user, degrade: [{slow_ratio: 0.1, slow_after: 1s, min_requests: 1, window: 1h}]}]`
	withRules(t, rules, func(t *testing.T, f *fixture) {
		request := func(headers ...string) {
			p := f.begun()
			time.Sleep(2 * time.Second)
			p.ask(sampleProcResponse(t, append(headers, ":status", "200")...))
			time.Sleep(2 * time.Second)
			if err := p.CloseSend(); err != nil {
				t.Fatal(err)
			}
			p.expectEnd()
		}
		request("x-envoy-upstream-service-time", "20")
		request()
		f.expectProcRefusal("breaker_open")
	})
}

func TestProcBlamesAnUnansweredUploadOnlyIfEnvoyDoes(t *testing.T) {
	const rules = byUser + `descriptors: [{key: user, degrade: [{slow_ratio: 0.1, slow_after: 1s, min_requests: 1, window: 1h}]}]`
	withRules(t, rules, func(t *testing.T, f *fixture) {
		// stalled ends with Envoy's own reply, or without a status with the client's leaving.
		stalled := func(status, attributes string) {
			p, upload := f.openProc(), sampleProcRequest(t, "u")
			upload.GetRequestHeaders().EndOfStream = false
			if answer := p.ask(upload); answer.GetRequestHeaders() == nil {
				t.Fatalf("got %v, want the request admitted", answer)
			}
			time.Sleep(2 * time.Second)
			if status != "" {
				reply := sampleProcResponse(t, ":status", status)
				reply.Attributes = procAttributes(t, `"upstream.request_attempt_count": 1, `+attributes)
				p.ask(reply)
			}
			if err := p.CloseSend(); err != nil {
				t.Fatal(err)
			}
			p.expectEnd()
		}
		stalled("", "")
		stalled("408", `"response.flags": 65536, "response.code_details": "stream_idle_timeout"`)
		stalled("504", `"response.flags": 4, "response.code_details": "response_timeout"`)
		f.expectMetric(`outcomes_total{result="unsent"} 2`)
		f.expectProcRefusal("breaker_open")
	})
}

func TestStopLetsAProcStreamFinishOrEndsItWithOK(t *testing.T) {
	withRules(t, roomyBreaker, func(t *testing.T, f *fixture) {
		short, endless := f.begun(), f.begun()
		go f.stop(10 * time.Second)
		time.Sleep(5 * time.Second)
		response := sampleProcResponse(t, ":status", "200")
		response.GetResponseHeaders().EndOfStream = true
		short.ask(response)
		short.expectEnd()
		endless.expectEnd()
		f.expectMetric(`outcomes_total{result="ok"} 1`)
		f.expectMetric(`outcomes_total{result="unsent"} 1`)
	})
}

func TestProcRenewsItsSlotUntilTheStreamEnds(t *testing.T) {
	withRules(t, byUser+`descriptors: [{key: user, flow: [{concurrency: 1, max_hold: 1s}]}]`, func(t *testing.T, f *fixture) {
		p := f.begun()
		time.Sleep(time.Minute)
		f.expectProcRefusal("concurrency")
		if err := p.CloseSend(); err != nil {
			t.Fatal(err)
		}
		p.expectEnd()
		f.begun()
		f.expectMetric(`expired_slots_total 0`)
	})
}

func TestAGRPCProbeWaitsAMomentForItsStatus(t *testing.T) {
	withRules(t, byUser+`descriptors: [{key: user, degrade: [{error_count: 1, open_for: 1m}]}]`, func(t *testing.T, f *fixture) {
		respond := func() procStream {
			p, call := f.openProc(), sampleProcRequest(t, "u")
			headers := call.GetRequestHeaders().GetHeaders()
			headers.Headers = append(headers.Headers, &corev3.HeaderValue{Key: "content-type", RawValue: []byte("application/grpc")})
			p.ask(call)
			p.ask(sampleProcResponse(t, ":status", "200"))
			return p
		}
		internal := fromJSON(t, []byte(`{"response_trailers": {"trailers": {"headers": [{"key": "grpc-status", "value": "13"}]}}}`), new(procv3.ProcessingRequest))
		for range 2 { // the trigger, then a probe
			respond().ask(internal)
			f.expectProcRefusal("breaker_open")
			time.Sleep(time.Minute)
		}
		respond()
		f.expectProcRefusal("breaker_open")
		time.Sleep(2 * trailersGrace)
		f.begun()
	})
}

func TestAnAttemptThatGoesOnUnseenStaysCounted(t *testing.T) {
	withRules(t, byUser+`descriptors: [{key: user, flow: [{limit: 1, per: 1h, count_if: [401]}]}]`, func(_ *testing.T, f *fixture) {
		p := f.begun()
		body := &procv3.ProcessingRequest_RequestBody{RequestBody: &procv3.HttpBody{Body: make([]byte, maxMessageBytes)}}
		_ = p.Send(&procv3.ProcessingRequest{Request: body}) // the stream may end first
		p.expectEnd()
		f.expectProcRefusal("over_limit")
	})
}

func TestProcThatSkipsHeadersIsNoticed(t *testing.T) {
	withRules(t, oneSlot, func(t *testing.T, f *fixture) {
		p := f.openProc()
		if err := p.Send(sampleProcResponse(t, ":status", "500")); err != nil {
			t.Fatal(err)
		}
		p.expectEnd()
		f.expectMetric(`bad_requests_total{cause="no_http_attributes",door="ext_proc"} 1`)
		if text := f.logged.String(); !strings.Contains(text, "request_header_mode") {
			t.Errorf("the log:\n%s", text)
		}

		for range 40 {
			if err := f.begun().CloseSend(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		f.expectMetric(`wiring_faults_total{fault="outcomes_missing"} 1`)
		if text := f.logged.String(); !strings.Contains(text, "response_header_mode") {
			t.Errorf("the log:\n%s", text)
		}
	})
}
