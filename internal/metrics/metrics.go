// Package metrics presents the service to Prometheus.
//
// It keeps the counters whose labels are few and fixed. The rest it reads at each
// scrape from those who keep them: the rules, the engine and the record of activity.
// Every label value that it is given must be a constant.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
)

const prefix = "ext_limiter_"

// Config is what a [Metrics] reads at each scrape.
type Config struct {
	Rules    *descriptors.Live
	Engine   *engine.Engine
	Activity *activity.Recorder
}

// Metrics is the metrics of one service. It is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	copies   map[string]Copy // by protocol

	calls          *prometheus.CounterVec
	callDurations  *prometheus.HistogramVec
	heldCalls      prometheus.Gauge
	badRequests    *prometheus.CounterVec
	ignoredTickets *prometheus.CounterVec
	wiringFaults   *prometheus.CounterVec
	expiredSlots   prometheus.Counter

	okOutcomes, failedOutcomes, unsentOutcomes prometheus.Counter
}

// New returns metrics that start at zero.
func New(config Config) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{config}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}

	outcomes := counter("outcomes_total", "Requests whose end was reported.", "result")
	return &Metrics{
		registry: registry,
		copies:   map[string]Copy{},
		calls:    counter("calls_total", "Calls, by their verdict, or as late or abandoned.", "door", "verdict"),
		callDurations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    prefix + "call_duration_seconds",
			Help:    "Time from the arrival of a call to its end, without any hold.",
			Buckets: []float64{10e-6, 25e-6, 100e-6, 250e-6, .001, .0025, .005, .01, .02, .05, .25, 1},
		}, []string{"door"}),
		heldCalls:      factory.NewGauge(prometheus.GaugeOpts{Name: prefix + "held_calls", Help: "Calls that are waiting for their turn."}),
		badRequests:    counter("bad_requests_total", "Requests that were malformed or past a limit of the service.", "door", "cause"),
		ignoredTickets: counter("ignored_tickets_total", "Tickets that came back and could not be used.", "cause"),
		wiringFaults:   counter("wiring_faults_total", "Signs that Envoy's config does not fit the rules.", "fault"),
		expiredSlots:   counter("expired_slots_total", "Slots that reached max_hold with no sign of life from their request.").WithLabelValues(),
		okOutcomes:     outcomes.WithLabelValues("ok"),
		failedOutcomes: outcomes.WithLabelValues("failed"),
		unsentOutcomes: outcomes.WithLabelValues("unsent"),
	}
}

// Register adds the metrics of another part of the service to those that [Metrics.Handler] serves.
// It panics if their names are taken.
func (m *Metrics) Register(more ...prometheus.Collector) { m.registry.MustRegister(more...) }

// Handler serves the metrics to Prometheus.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Calls counts the calls of one protocol, with no lookup of labels.
type Calls struct {
	byVerdict [engine.Degrade + 1]prometheus.Counter
	late      prometheus.Counter
	abandoned prometheus.Counter
	duration  prometheus.Observer
}

// Calls returns the counters of a protocol, and has its series start at zero.
func (m *Metrics) Calls(protocol string) *Calls {
	calls := &Calls{
		late:      m.calls.WithLabelValues(protocol, "late"),
		abandoned: m.calls.WithLabelValues(protocol, "abandoned"),
		duration:  m.callDurations.WithLabelValues(protocol),
	}
	if copied := m.copies[protocol]; copied != nil {
		calls.duration = bothObservers{calls.duration, copied}
	}
	for verdict := range engine.Degrade + 1 {
		calls.byVerdict[verdict] = m.calls.WithLabelValues(protocol, verdict.String())
	}
	return calls
}

// Answered counts the verdict that was sent, and the time it took without any hold.
func (c *Calls) Answered(verdict engine.Verdict, took time.Duration) {
	c.byVerdict[verdict].Inc()
	c.duration.Observe(took.Seconds())
}

// Reported counts requests that a proxy has decided on its own.
func (c *Calls) Reported(verdict engine.Verdict, requests int64) {
	c.byVerdict[verdict].Add(float64(requests))
}

// Late counts a call that had no answer by its deadline.
func (c *Calls) Late(took time.Duration) {
	c.late.Inc()
	c.duration.Observe(took.Seconds())
}

// Abandoned counts a call whose caller left before it got the answer.
func (c *Calls) Abandoned(took time.Duration) {
	c.abandoned.Inc()
	c.duration.Observe(took.Seconds())
}

// HoldStarted records that a call starts to wait.
func (m *Metrics) HoldStarted() { m.heldCalls.Inc() }

// HoldEnded records that a call no longer waits.
func (m *Metrics) HoldEnded() { m.heldCalls.Dec() }

// BadRequest counts a request that was malformed or past a limit of the service.
func (m *Metrics) BadRequest(protocol, cause string) {
	m.badRequests.WithLabelValues(protocol, cause).Inc()
	if copied := m.copies[protocol]; copied != nil {
		copied.BadRequest()
	}
}

// IgnoredTicket counts a ticket that could not be redeemed.
func (m *Metrics) IgnoredTicket(cause string) { m.ignoredTickets.WithLabelValues(cause).Inc() }

// DeclareWiringFaults has the series of these faults start at zero, so that an alert sees their first step.
func (m *Metrics) DeclareWiringFaults(faults ...string) {
	for _, fault := range faults {
		m.wiringFaults.WithLabelValues(fault)
	}
}

// WiringFault counts one sign that Envoy's config does not fit the rules.
func (m *Metrics) WiringFault(fault string) { m.wiringFaults.WithLabelValues(fault).Inc() }

// SlotsExpired counts slots that were freed by max_hold.
func (m *Metrics) SlotsExpired(n int64) { m.expiredSlots.Add(float64(n)) }

// Outcome counts how a request ended. A breaker with its own list of errors may judge otherwise.
func (m *Metrics) Outcome(outcome engine.Outcome) {
	switch {
	case outcome.Unsent || outcome.Abandoned:
		m.unsentOutcomes.Inc()
	case outcome.Failed || outcome.Status >= http.StatusInternalServerError:
		m.failedOutcomes.Inc()
	default:
		m.okOutcomes.Inc()
	}
}
