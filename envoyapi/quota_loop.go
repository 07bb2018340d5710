package envoyapi

import (
	"time"

	"github.com/ext-limiter/ext-limiter/internal/quota"
)

// maxQuotaJobs is how many reports may share one round, and so one exchange with Redis.
const maxQuotaJobs = 256

// A quotaLoop is the one goroutine that uses the [quota.Divider]. The first quota stream starts it.
type quotaLoop struct {
	server  *Server
	divider *quota.Divider
	jobs    chan quotaJob
	stopped chan struct{} // closed once the leases have been returned
}

type quotaJob struct {
	run      func(now time.Time, d *quota.Divider)
	answered chan struct{}
}

func (s *Server) startQuotaLoop() *quotaLoop {
	divider := quota.New(quota.Config{
		Rules: s.config.Rules, Engine: s.config.Engine, Shadow: s.config.Shadow,
		OnTraffic: s.countTraffic, OnFault: s.reportQuotaFault,
	})
	l := &quotaLoop{server: s, divider: divider, jobs: make(chan quotaJob), stopped: make(chan struct{})}
	go l.run()
	return l
}

// do runs a job on the loop, and returns when the assignments that follow from it have been delivered.
// It does nothing once the loop has stopped.
func (l *quotaLoop) do(run func(now time.Time, d *quota.Divider)) {
	job := quotaJob{run: run, answered: make(chan struct{})}
	select {
	case l.jobs <- job:
		<-job.answered
	case <-l.stopped:
	}
}

func (l *quotaLoop) run() {
	defer close(l.stopped)
	ticker := time.NewTicker(quota.TickInterval)
	defer ticker.Stop()
	for {
		select {
		case job := <-l.jobs:
			l.runJobs(job)
		case <-ticker.C:
			l.safely(l.divider.Tick)
		case <-l.server.stopping:
			l.safely(l.divider.Stop)
			return
		}
	}
}

// runJobs runs a job and those that are waiting, and answers them together.
func (l *quotaLoop) runJobs(first quotaJob) {
	jobs := []quotaJob{first}
	for waiting := true; waiting && len(jobs) < maxQuotaJobs; {
		select {
		case job := <-l.jobs:
			jobs = append(jobs, job)
		default:
			waiting = false
		}
	}
	for _, job := range jobs {
		l.safely(func(now time.Time) { job.run(now, l.divider) })
	}
	l.safely(l.divider.Answer)
	for _, job := range jobs {
		close(job.answered)
	}
}

func (l *quotaLoop) safely(step func(now time.Time)) {
	defer l.server.recoverCall(func(string) {})
	step(time.Now())
}
