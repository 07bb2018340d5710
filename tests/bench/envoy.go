package main

import (
	_ "embed"
	"slices"
	"strings"
	"time"
)

// filter is how Envoy asks the server.
type filter uint8

const (
	rateLimitFilter filter = iota
	quotaFilter
	noFilter
)

// quotaReportInterval is how often Envoy's quota filter reports. A shorter round could miss the cost of that.
const quotaReportInterval = 5 * time.Second

var (
	//go:embed envoy/base.yaml
	envoyConfig string
	//go:embed envoy/ratelimit.yaml
	rateLimitFilterConfig string
	//go:embed envoy/quota.yaml
	quotaFilterConfig string
)

// envoyAlone is the yardstick of the rows through Envoy: no filter, and no server.
func envoyAlone() server {
	return server{name: "Envoy alone", stateless: true, filter: noFilter, start: func(*trial) error { return nil }}
}

// startEnvoy puts Envoy in front of the server.
func (t *trial) startEnvoy() (err error) {
	const indent = "                  " // of $FILTER
	filters := map[filter]string{rateLimitFilter: rateLimitFilterConfig, quotaFilter: quotaFilterConfig}
	t.envoyPort = freePort()
	config := strings.NewReplacer(
		"$FILTER", strings.ReplaceAll(filters[t.server.filter], "\n", "\n"+indent),
		"$LISTENER", t.envoyPort,
		"$LIMITER", t.grpcPort,
	).Replace(envoyConfig)
	t.envoyPID, err = t.spawn(loadCore(), t.envoyPort, nil, t.envoy,
		"--config-yaml", config, "--concurrency", "1", "--disable-hot-restart", "--log-level", "error")
	return err
}

// measureThroughEnvoy counts the CPU time of Envoy and the server together.
func measureThroughEnvoy(t *trial) (sample, error) {
	r, err := t.drive(t.traffic())
	if err != nil {
		return nil, err
	}
	figures := costs(r)
	figures[servicePart] = microseconds(r.CPU[1:]) / float64(r.Decisions())
	return figures, nil
}

// subtractEnvoyAlone works out what each row adds to the cost of Envoy alone, if that is among them.
func subtractEnvoyAlone(results []result) {
	alone := slices.IndexFunc(results, func(r result) bool { return r.server.filter == noFilter && r.err == nil })
	if alone < 0 {
		return
	}
	for i, r := range results {
		if i != alone {
			r.figures[addedCPU] = r.figures[cpu] - results[alone].figures[cpu]
		}
	}
}
