package envoyapi

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	quotav3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/quota"
)

type bucketUsage = quotav3.RateLimitQuotaUsageReports_BucketQuotaUsage

// A quotaProxy is one stream of the quota service, in a synctest bubble.
type quotaProxy struct {
	t         testing.TB
	stream    quotav3.RateLimitQuotaService_StreamRateLimitQuotasClient
	responses chan *quotav3.RateLimitQuotaResponse
	err       error // why responses was closed
}

func (f *fixture) quotaProxy() *quotaProxy {
	stream, err := quotav3.NewRateLimitQuotaServiceClient(f.conn).StreamRateLimitQuotas(f.t.Context(), grpc.ForceCodecV2(wire.Codec()))
	if err != nil {
		f.t.Fatal(err)
	}
	p := &quotaProxy{t: f.t, stream: stream, responses: make(chan *quotav3.RateLimitQuotaResponse, 100)}
	go func() {
		defer close(p.responses)
		for {
			response, err := stream.Recv()
			if err != nil {
				p.err = err
				return
			}
			p.responses <- response
		}
	}()
	return p
}

// usageOf builds the usage of a bucket whose id is spelt "k=v,k=v".
func usageOf(id string, allowed, denied uint64) *bucketUsage {
	entries := map[string]string{}
	for pair := range strings.SplitSeq(id, ",") {
		key, value, _ := strings.Cut(pair, "=")
		entries[key] = value
	}
	return &bucketUsage{BucketId: &quotav3.BucketId{Bucket: entries}, NumRequestsAllowed: allowed, NumRequestsDenied: denied}
}

func quotaReport(usages ...*bucketUsage) *quotav3.RateLimitQuotaUsageReports {
	return &quotav3.RateLimitQuotaUsageReports{Domain: "d", BucketQuotaUsages: usages}
}

func (p *quotaProxy) report(usages ...*bucketUsage) { p.send(wireOf(p.t, quotaReport(usages...))) }

func (p *quotaProxy) send(message string) {
	err := p.stream.SendMsg(&wire.Writer{Bytes: []byte(message)})
	if err != nil {
		p.t.Fatal(err)
	}
}

// actions returns what has arrived for each bucket, by the values of its id. Each response must be valid.
func (p *quotaProxy) actions() map[string]string {
	p.t.Helper()
	synctest.Wait()
	actions := map[string]string{}
	for len(p.responses) > 0 {
		response := <-p.responses
		err := response.ValidateAll()
		if err != nil {
			p.t.Error(err)
		}
		for _, action := range response.GetBucketAction() {
			var values []string
			for _, e := range entriesOf(action.GetBucketId().GetBucket()) {
				values = append(values, e.Value)
			}
			id := strings.Join(values, ",")
			actions[id] = strings.TrimPrefix(actions[id]+", "+p.spell(action), ", ")
		}
	}
	return actions
}

func (p *quotaProxy) spell(action *quotav3.RateLimitQuotaResponse_BucketAction) string {
	assignment := action.GetQuotaAssignmentAction()
	if assignment == nil {
		return "abandon"
	}
	if assignment.GetAssignmentTimeToLive().AsDuration() < time.Minute {
		p.t.Errorf("the assignment expires too soon: %v", assignment)
	}
	bucket := assignment.GetRateLimitStrategy().GetTokenBucket()
	if bucket == nil {
		return assignment.GetRateLimitStrategy().GetBlanketRule().String()
	}
	return fmt.Sprintf("%d at %.0f/s", bucket.GetMaxTokens(), float64(bucket.GetTokensPerFill().GetValue())/bucket.GetFillInterval().AsDuration().Seconds())
}

func (p *quotaProxy) expect(want map[string]string) {
	p.t.Helper()
	got := p.actions()
	if !maps.Equal(got, want) {
		p.t.Errorf("got  %.300v\nwant %.300v", got, want)
	}
}

const quotaRules = `
descriptors:
  - {key: tenant, flow: [{name: rate, limit: 100}]}
  - {key: tenant, value: free}
  - {key: tenant, value: none, flow: [{limit: 0}]}
  - {key: plan, flow: [{name: daily, limit: 16000, per: day}]}
  - {key: user, descriptors: [{key: path, flow: [{limit: 10, burst: 30}]}]}
`

func TestQuotaAssignments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveRules(t, quotaRules)
		p := f.quotaProxy()
		p.report(usageOf("tenant=ann", 1, 0), usageOf("tenant=free", 1, 0), usageOf("tenant=none", 1, 0),
			usageOf("plan=pro", 1, 0), usageOf("10.path=/cart,9.user=bob", 1, 0), usageOf("other=x", 1, 0))
		p.expect(map[string]string{
			"ann": "90 at 100/s", "free": "ALLOW_ALL", "none": "DENY_ALL",
			"pro": "DENY_ALL, 1000 at 0/s", "/cart,bob": "30 at 10/s", "x": "ALLOW_ALL",
		})
		f.expect(asking("plan=pro"), "ok: ok 14998/16000")

		// A second proxy takes half, and gives it back when it leaves.
		second := f.quotaProxy()
		second.report(usageOf("tenant=ann", 1, 0))
		second.expect(map[string]string{"ann": "45 at 50/s"})
		time.Sleep(time.Second)
		p.expect(map[string]string{"ann": "45 at 50/s"})
		_ = second.stream.CloseSend() // it never fails
		time.Sleep(time.Second)
		p.expect(map[string]string{"ann": "90 at 100/s"})

		p.report(usageOf("tenant=ann", 200, 40))
		synctest.Wait()
		f.expectMetric(`calls_total{door="quota",verdict="pass"} 207`)
		f.expectMetric(`calls_total{door="quota",verdict="flow"} 40`)
		refused := f.config.Activity.Report(time.Now()).Refused
		if len(refused) != 1 || refused[0].Rule != "rate" || refused[0].Count != 40 {
			t.Errorf("the refused keys are %+v", refused)
		}
	})
}

func TestSlowRatesAreSentExactly(t *testing.T) {
	const day = 24 * 60 * 60
	perFill := map[uint32]float64{}
	for _, rate := range []float64{1.0 / (30 * day), 10.0 / day, 5.0 / 3600, 0.05, 0.0999, 0.5, 1, 500, 5000, 1e6} {
		var w wire.Writer
		writeAssignment(&w, quota.Assignment{Action: quota.Meter, Rate: rate, Burst: 1})
		var response quotav3.RateLimitQuotaResponse
		err := proto.Unmarshal(w.Bytes, &response)
		if err != nil {
			t.Fatal(err)
		}
		bucket := response.GetBucketAction()[0].GetQuotaAssignmentAction().GetRateLimitStrategy().GetTokenBucket()
		tokens := bucket.GetTokensPerFill().GetValue()
		sent := float64(tokens) / bucket.GetFillInterval().AsDuration().Seconds()
		if sent < 0.99*rate || sent > 1.01*rate {
			t.Errorf("a rate of %g is sent as %g", rate, sent)
		}
		if perFill[tokens] != 0 {
			t.Errorf("Envoy would not notice a change from %g to %g", perFill[tokens], rate)
		}
		perFill[tokens] = rate
	}
}

func TestProxyThatNeverReadsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveRules(t, quotaRules)
		stream, err := quotav3.NewRateLimitQuotaServiceClient(f.conn).StreamRateLimitQuotas(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var usages []*bucketUsage
		for i := range 1000 {
			usages = append(usages, usageOf(fmt.Sprintf("plan=%0500d", i), 1, 0))
		}
		go func() {
			for stream.Send(quotaReport(usages...)) == nil {
				time.Sleep(time.Second)
			}
		}()
		time.Sleep(5 * time.Second)

		p := f.quotaProxy()
		p.report(usageOf("tenant=ann", 1, 0))
		p.expect(map[string]string{"ann": "90 at 100/s"})

		f.stop(time.Second)
		time.Sleep(time.Second) // for the sender to end
	})
}

func TestQuotaInShadowModeAllowsAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := serveRules(t, quotaRules, func(c *Config) { c.Shadow = true }).quotaProxy()
		p.report(usageOf("tenant=ann", 1, 0), usageOf("tenant=none", 1, 0), usageOf("plan=pro", 1, 0))
		p.expect(map[string]string{"ann": "ALLOW_ALL", "none": "ALLOW_ALL", "pro": "ALLOW_ALL"})
	})
}

func TestQuotaFollowsAReloadUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveRules(t, quotaRules)
		p := f.quotaProxy()
		p.report(usageOf("tenant=ann", 1, 0))
		p.actions()
		err := os.WriteFile(filepath.Join(f.dir, "d.yaml"), []byte("domain: d\n"+strings.Replace(quotaRules, "limit: 100", "limit: 30", 1)), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		f.source.Reload()
		time.Sleep(time.Second)
		p.expect(map[string]string{"ann": "27 at 30/s"})
	})
}

func TestQuotaReportsWhatItCannotEnforce(t *testing.T) {
	for setting, c := range map[string]struct{ rules, want string }{
		"concurrency": {"flow: [{concurrency: 5}]", "ALLOW_ALL"},
		"degrade":     {"degrade: [{error_ratio: 0.5}]", "ALLOW_ALL"},
		"count_if":    {"flow: [{limit: 5, count_if: [401]}]", "ALLOW_ALL"},
		"lockout":     {"flow: [{limit: 5, lockout: 1m}]", "ALLOW_ALL"},
		"queue":       {"flow: [{limit: 5, queue: 1s}]", "5 at 5/s"},
		"warm_up":     {"flow: [{limit: 5, warm_up: 10s}]", "5 at 5/s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := serveRules(t, "descriptors: [{key: tenant, "+c.rules+"}]")
			p := f.quotaProxy()
			p.report(usageOf("tenant=ann", 1, 0), usageOf("tenant=bob", 1, 0))
			p.expect(map[string]string{"ann": c.want, "bob": c.want})
			f.expectMetric(`wiring_faults_total{fault="quota_rule_unsupported"} 2`)
			if strings.Count(f.logged.String(), "setting="+setting) != 1 {
				t.Errorf("the log should name %s once:\n%s", setting, f.logged)
			}
			shown := f.config.Activity.WiringFaults(time.Now())
			if len(shown) != 1 || !strings.Contains(shown[0].Advice, setting) {
				t.Errorf("the status page is given %+v", shown)
			}
		})
	}
}

func TestBadQuotaReportsLeaveTheStreamAndOtherBucketsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveRules(t, quotaRules, func(c *Config) { c.MessageMemory = 3 << 20 })
		p := f.quotaProxy()
		p.send("\xff\xff")
		p.send("")
		long := strings.Repeat("x", quota.MaxIDBytes)
		valid := wireOf(t, quotaReport(usageOf("tenant=BAD", 1, 0), &bucketUsage{}, usageOf("tenant="+long, 1, 0), usageOf("tenant=ann", 1<<63, 1<<63)))
		p.send(strings.Replace(valid, "BAD", "\xff\xfe\xfd", 1))
		p.expect(map[string]string{"ann": "90 at 100/s", long: "DENY_ALL"})

		p.report(usageOf("tenant="+strings.Repeat("x", 2<<20), 1, 0))
		p.report(usageOf("tenant=bob", 1, 0))
		p.expect(map[string]string{"bob": "90 at 100/s"})

		for _, cause := range []string{"garbled", "no_domain", "invalid_utf8", "empty_bucket_id", "message_too_large"} {
			f.expectMetric(`bad_requests_total{cause="` + cause + `",door="quota"} 1`)
		}
		f.expectMetric(`wiring_faults_total{fault="quota_bad_bucket_id"} 3`)

		// Even with no report that can be read, assignments are renewed before they expire.
		time.Sleep(90 * time.Second)
		p.expect(map[string]string{"ann": "90 at 100/s", "bob": "90 at 100/s"})
	})
}

func TestBucketsPastTheCapAreRefusedUntilOthersFallIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveRules(t, quotaRules)
		p := f.quotaProxy()
		flood := []*bucketUsage{usageOf("tenant=ann", 1, 0)}
		for i := range quota.MaxBuckets - 1 {
			flood = append(flood, usageOf(fmt.Sprint("other=", i), 1, 0))
		}
		p.report(append(flood, usageOf("tenant=late", 1, 0), usageOf("tenant=free", 1, 0))...)
		got := p.actions()
		if got["ann"] != "90 at 100/s" || got["late"] != "DENY_ALL" || got["free"] != "ALLOW_ALL" {
			t.Errorf("ann has %q, late %q and free %q", got["ann"], got["late"], got["free"])
		}
		f.expectMetric(`wiring_faults_total{fault="quota_too_many_buckets"} 2`)

		time.Sleep(5 * time.Second)
		p.report(usageOf("other=0", 0, 0), usageOf("tenant=late", 0, 7))
		p.expect(map[string]string{"0": "abandon", "late": "90 at 100/s"})
	})
}

func TestIdleBucketsThatRefuseMakeRoomToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := serveRules(t, quotaRules+"  - {key: banned, flow: [{limit: 0}]}").quotaProxy()
		var flood []*bucketUsage
		for i := range quota.MaxBuckets {
			flood = append(flood, usageOf(fmt.Sprint("banned=", i), 1, 0))
		}
		p.report(flood...)
		p.actions()
		time.Sleep(5 * time.Second)
		p.report(usageOf("banned=0", 0, 0), usageOf("tenant=late", 1, 0))
		p.expect(map[string]string{"0": "abandon", "late": "90 at 100/s"})
	})
}

func TestStopEndsQuotaStreamsAndReturnsLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveRules(t, quotaRules)
		p := f.quotaProxy()
		p.report(usageOf("plan=pro", 1, 0))
		p.actions()
		began := time.Now()
		f.stop(time.Minute)
		<-p.responses
		if status.Code(p.err) != codes.Unavailable || time.Since(began) > 5*time.Second {
			t.Errorf("the stream ended with %v after %v", p.err, time.Since(began))
		}

		var match descriptors.Match
		request := descriptors.Request{Domain: "d", Descriptors: []descriptors.Descriptor{{Entries: []descriptors.Entry{{Key: "plan", Value: "pro"}}}}}
		f.config.Rules().Match(time.Now(), &request, &match)
		usages, _ := f.config.Engine.Usage(time.Now(), &match.Call)
		if usages[0].Used != 1 {
			t.Errorf("%d hits are used, want 1", usages[0].Used)
		}
	})
}

func TestReplicaWithNoRulesYetLiftsNoQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := serveRules(t, quotaRules, func(c *Config) { c.RulesHaveCome = func() bool { return false } }).quotaProxy()
		report := quotaReport(usageOf("tenant=ann", 1, 0))
		report.Domain = "later"
		p.send(wireOf(t, report))
		response := <-p.responses
		if response != nil || status.Code(p.err) != codes.Unavailable {
			t.Errorf("got %v, %v", response, p.err)
		}
	})
}

// FuzzQuotaReport holds the decoder to generated code, and checks that any id that
// it accepts is answered in a way that Envoy can read, and is the same id again.
func FuzzQuotaReport(f *testing.F) {
	timed := usageOf("2.path=/,1.user=é,x=", 3, 4)
	timed.TimeElapsed = durationpb.New(5 * time.Second)
	f.Add(wireOf(f, quotaReport(timed, usageOf("tenant=ann", 1<<63, 0), &bucketUsage{})))
	f.Add(strings.Replace(wireOf(f, quotaReport(usageOf("k=BAD", 1, 0))), "BAD", "\xff\xfe\xfd", 1))
	f.Fuzz(func(t *testing.T, encoded string) {
		domain, err := readReportDomain(encoded)
		for r := wire.NewReader(encoded); r.Next(); {
			usage, err := readUsage(r.Enter())
			if r.Field == reportUsages && err == nil {
				checkEcho(t, usage)
			}
		}

		var report quotav3.RateLimitQuotaUsageReports
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(encoded), &report) != nil {
			return
		}
		if err != nil || domain != report.GetDomain() {
			t.Fatalf("the domain is %q, %v; want %q", domain, err, report.GetDomain())
		}
		for _, want := range report.GetBucketQuotaUsages() {
			usage, err := readUsage(wire.NewReader(wireOf(t, want)))
			id := want.GetBucketId().GetBucket()
			if (err == nil) != (len(id) > 0) {
				t.Fatalf("%v: %v", want, err)
			}
			if err == nil && (!maps.Equal(checkEcho(t, usage), id) ||
				uint64(usage.Allowed) != min(want.GetNumRequestsAllowed(), maxReportedRequests) ||
				uint64(usage.Denied) != min(want.GetNumRequestsDenied(), maxReportedRequests)) {
				t.Fatalf("got %+v, want %v", usage, want)
			}
		}
	})
}

// checkEcho returns the id in the answer to a usage.
func checkEcho(t *testing.T, usage quota.Usage) map[string]string {
	var w wire.Writer
	writeAssignment(&w, quota.Assignment{ID: usage.ID, Action: quota.Meter})
	var response quotav3.RateLimitQuotaResponse
	err := proto.Unmarshal(w.Bytes, &response)
	if err != nil {
		t.Fatalf("the answer for %q: %v", usage.ID, err)
	}
	again, entries, err := readBucketID(usage.ID)
	if err != nil || again != usage.ID || !reflect.DeepEqual(entries, usage.Entries) {
		t.Fatalf("the id %q became %q, %v", usage.ID, again, err)
	}
	return response.GetBucketAction()[0].GetBucketId().GetBucket()
}
