package envoyapi

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

func TestDrainFailsReadinessAndStillAnswers(t *testing.T) {
	withRules(t, oneAnHour, func(t *testing.T, f *fixture) {
		expect := func(want healthv1.HealthCheckResponse_ServingStatus, code int) {
			t.Helper()
			for _, name := range []string{"", "ratelimit"} {
				if got, err := healthv1.NewHealthClient(f.conn).Check(t.Context(), &healthv1.HealthCheckRequest{Service: name}); got.GetStatus() != want {
					t.Errorf("health of %q is %v, %v", name, got, err)
				}
			}
			if w := f.http(http.MethodGet, "/healthcheck", ""); w.Code != code || (code == http.StatusOK) != (w.Body.String() == "OK") {
				t.Errorf("/healthcheck is %d %q", w.Code, w.Body)
			}
		}
		expect(healthv1.HealthCheckResponse_SERVING, http.StatusOK)
		f.Drain()
		expect(healthv1.HealthCheckResponse_NOT_SERVING, http.StatusServiceUnavailable)
		f.expect(asking("user=u"), "ok: ok 0/1")
	})
}

func TestStopAnswersEveryHeldCall(t *testing.T) {
	withRules(t, oneASecond, func(t *testing.T, f *fixture) {
		const grace = 2500 * time.Millisecond
		var callers sync.WaitGroup
		for _, want := range []turn{{}, {after: time.Second}, {after: 2 * time.Second}, {"stopping", grace}} {
			callers.Go(func() { f.expectTurn(t.Context(), "paced=1", want) })
			synctest.Wait()
		}
		f.stop(grace)
		callers.Wait()
	})
}

func TestStopDoesNotWaitForAHealthWatch(t *testing.T) {
	withRules(t, oneAnHour, func(t *testing.T, f *fixture) {
		watch, err := healthv1.NewHealthClient(f.conn).Watch(t.Context(), &healthv1.HealthCheckRequest{})
		if err == nil {
			_, err = watch.Recv()
		}
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		if f.stop(time.Minute); time.Since(start) > 2*time.Second {
			t.Errorf("stopping took %v", time.Since(start))
		}
	})
}

func TestPanicFailsOnlyItsCall(t *testing.T) {
	var broken atomic.Bool
	withRules(t, oneAnHour, func(t *testing.T, f *fixture) {
		broken.Store(true)
		f.expect(asking("user=u"), "Internal")
		if w := f.http(http.MethodPost, "/json", userJSON); w.Code != http.StatusInternalServerError {
			t.Errorf("/json got %d", w.Code)
		}
		broken.Store(false)
		f.expect(asking("user=u"), "ok: ok 0/1")
		if log := f.logged.String(); strings.Count(log, "out of order") != 2 {
			t.Errorf("the log is:\n%s", log)
		}
	}, func(c *Config) {
		current := c.Rules
		c.Rules = func() *descriptors.Set {
			if broken.Load() {
				panic("out of order")
			}
			return current()
		}
	})
}

func TestIdleClientMayPing(t *testing.T) {
	withRules(t, oneAnHour, func(t *testing.T, f *fixture) {
		f.conn = f.dial(grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}))
		f.expect(asking("user=u"), "ok: ok 0/1")
		time.Sleep(5 * time.Minute)
		if state := f.conn.GetState(); state != connectivity.Ready {
			t.Errorf("the connection is %v", state)
		}
	})
}

func TestReflectionDescribesEveryService(t *testing.T) {
	withRules(t, oneAnHour, func(t *testing.T, f *fixture) {
		stream, err := reflectionv1.NewServerReflectionClient(f.conn).ServerReflectionInfo(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		ask := func(req *reflectionv1.ServerReflectionRequest) (response *reflectionv1.ServerReflectionResponse) {
			if err = stream.Send(req); err == nil {
				response, err = stream.Recv()
			}
			if err != nil {
				t.Fatal(err)
			}
			return response
		}
		list := ask(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}})
		if !strings.Contains(list.String(), "envoy.service.ratelimit.v3.RateLimitService") {
			t.Errorf("the services are %v", list)
		}
		for _, service := range list.GetListServicesResponse().GetService() {
			symbol := &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.GetName()}
			if response := ask(&reflectionv1.ServerReflectionRequest{MessageRequest: symbol}); response.GetFileDescriptorResponse() == nil {
				t.Errorf("%s: %v", service.GetName(), response.GetErrorResponse())
			}
		}
	})
}

func TestASilentConnectionDoesNotHoldUpAStopForLong(t *testing.T) {
	withRules(t, oneAnHour, func(t *testing.T, f *fixture) {
		silent, err := f.listener.Dial()
		if err != nil {
			t.Fatal(err)
		}
		defer silent.Close()
		synctest.Wait()
		start := time.Now()
		if f.stop(time.Second); time.Since(start) > 5*time.Second {
			t.Errorf("the stop took %v", time.Since(start))
		}
	})
}
