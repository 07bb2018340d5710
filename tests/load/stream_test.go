package load

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
)

func TestStreamsTakeTurnsUntilRefused(t *testing.T) {
	var messages atomic.Int64
	s := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		for {
			var request rls.RateLimitRequest
			if err := stream.RecvMsg(&request); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			messages.Add(1)
			reply := &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}
			if request.Domain == "refuse" {
				reply.OverallCode = rls.RateLimitResponse_OVER_LIMIT
			}
			if err := stream.SendMsg(reply); err != nil {
				return err
			}
		}
	}))
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = s.Serve(l) }() // ends with Stop
	defer s.Stop()

	r := Run(Options{
		Addr: l.Addr().String(), Method: "/any/Stream", Streams: 8, Requests: 100, Duration: time.Minute,
		Bodies: [][]byte{RLSRequest("admit"), RLSRequest("refuse")},
		Then:   [][]byte{RLSRequest("second"), RLSRequest("third")},
	})
	if r.Err != nil || r.OK != 50 || r.OverLimit != 50 || messages.Load() != 50*3+50 {
		t.Fatalf("the server got %d messages: %+v", messages.Load(), r)
	}
}

func TestRunHTTPUntilBodyEndsIt(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		http.Error(w, "a body to skip", status)
	}))
	defer s.Close()

	r := RunHTTP(Options{
		Addr: s.Listener.Addr().String(), Conns: 2, Streams: 2, Requests: 1000, Duration: time.Minute,
		PIDs: []int{os.Getpid()},
		Body: func(n int64, buf []byte) []byte {
			if n >= 30 {
				return nil
			}
			return fmt.Appendf(buf, "GET /%d HTTP/1.1\r\nHost: test\r\n\r\n", [...]int{200, 429, 502}[n%3])
		},
	})
	if r.Err != nil || r.OK != 10 || r.OverLimit != 10 || r.Failures["Bad Gateway"] != 10 || r.CPU[0] <= 0 {
		t.Fatalf("%+v", r)
	}
}
