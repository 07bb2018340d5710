package envoyapi

import (
	"strings"
	"sync"
	"time"

	_ "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3" // for reflection
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/quota"
)

// streamQuotas serves one proxy's stream of the Rate Limit Quota Service. Nothing
// in a report ends it, since Envoy would send the same again and get no assignments.
func (s *Server) streamQuotas(stream grpc.ServerStream) error {
	in := s.startReceiver(&s.protocols.quota, stream)
	defer in.close()
	q := quotaStream{server: s, loop: s.quotaLoop(), grpc: stream}
	q.outbox.filled = make(chan struct{}, 1)
	defer q.close()

	for {
		var err error
		select {
		case report := <-in.messages:
			err = q.readReport(report)
		case <-q.outbox.filled:
			err = q.flush()
		case <-in.ctx.Done():
			return nil
		case <-q.loop.stopped:
			return status.Error(codes.Unavailable, "this replica is stopping")
		}
		if err != nil {
			return err
		}
	}
}

// A quotaStream is the state of one stream.
type quotaStream struct {
	server *Server
	loop   *quotaLoop
	grpc   grpc.ServerStream
	outbox outbox

	domain  string        // of the first report that has one
	buckets *quota.Stream // from then on; only the loop may use it
}

func (q *quotaStream) close() {
	if q.buckets != nil {
		q.loop.do(func(now time.Time, d *quota.Divider) { d.Close(now, q.buckets) })
	}
}

// readReport takes in a RateLimitQuotaUsageReports, a bounded number of buckets at a time.
func (q *quotaStream) readReport(report message) error {
	defer report.memory.release()
	s := q.server
	if report.dropped != nil {
		s.reportSkippedReport(report.dropped)
		return nil
	}
	err := q.readDomain(report.text)
	if err != nil {
		s.countBadRequest(&s.protocols.quota, causeOf(err))
		return nil
	}
	if s.config.RulesHaveCome != nil && !s.config.RulesHaveCome() && s.config.Rules().Domain(q.domain) == nil {
		// To answer would lift the limits that the proxy has from another replica.
		return status.Error(codes.Unavailable, "this replica has no rules yet")
	}

	var usages []quota.Usage
	for r := wire.NewReader(report.text); r.Next(); {
		if r.Field != reportUsages {
			continue
		}
		usage, err := readUsage(r.Enter())
		if err != nil {
			s.reportBadBucket(err)
			continue
		}
		usages = append(usages, usage)
		if len(usages) < quota.MaxBuckets {
			continue
		}
		err = q.answer(usages)
		if err != nil {
			return err
		}
		usages = usages[:0]
	}
	return q.answer(usages)
}

func (q *quotaStream) readDomain(report string) error {
	domain, err := readReportDomain(report)
	switch {
	case err != nil:
		return err
	case q.domain != "":
		return nil
	case domain == "":
		return errNoDomain
	}
	q.domain = strings.Clone(domain)
	return nil
}

func (q *quotaStream) answer(usages []quota.Usage) error {
	q.loop.do(func(now time.Time, d *quota.Divider) {
		if q.buckets == nil {
			q.buckets = d.Open(q.domain, q.outbox.add)
		}
		d.Report(now, q.buckets, usages)
	})
	return q.flush()
}

// flush sends the waiting assignments in one message, since each message costs Envoy a copy of its table.
func (q *quotaStream) flush() error {
	assignments := q.outbox.take()
	if len(assignments) == 0 {
		return nil
	}
	var response wire.Writer
	for _, a := range assignments {
		writeAssignment(&response, a)
	}
	return q.grpc.SendMsg(&response)
}

// An outbox holds each bucket's latest assignment until it is sent, so
// that a proxy that reads slowly holds up no other, and takes bounded memory.
type outbox struct {
	filled chan struct{}

	mu      sync.Mutex
	waiting map[string]quota.Assignment
}

func (o *outbox) add(assignments []quota.Assignment) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiting == nil {
		o.waiting = make(map[string]quota.Assignment, len(assignments))
	}
	for _, a := range assignments {
		a.Refill = a.Refill || a.Action == quota.Meter && o.waiting[a.ID].Refill
		o.waiting[a.ID] = a
	}
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

func (o *outbox) take() map[string]quota.Assignment {
	o.mu.Lock()
	defer o.mu.Unlock()
	waiting := o.waiting
	o.waiting = nil
	return waiting
}
