package ratelimitstats

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.yaml.in/yaml/v4"
)

const prefix = "ratelimit_service_"

// Describe implements [prometheus.Collector]. It describes nothing, since only some series of a metric have key2.
func (s *Stats) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (s *Stats) Collect(out chan<- prometheus.Metric) {
	sums := map[string]counter{}
	for _, c := range s.counters() {
		id := fmt.Sprintf("%s%q", c.metric, c.labels)
		c.value += sums[id].value
		sums[id] = c
	}
	for _, c := range sums {
		desc := prometheus.NewDesc(prefix+c.metric, "The figure that envoyproxy/ratelimit has under this name.", nil, c.labels)
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(c.value))
	}
	out <- s.histogram
}

// Mapper is what matters here of a statsd_exporter mapping file, with which envoyproxy/ratelimit names its metrics.
type Mapper struct {
	Milliseconds bool     // it leaves response times unscaled
	Unsupported  []string // the matches of the mappings that make other metrics than the stock ones
}

// ReadMapper reads the text of a mapping file.
func ReadMapper(text []byte) (Mapper, error) {
	var file struct {
		Mappings []struct {
			Match, Name string
			Labels      map[string]string
			Scale       float64
		}
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return Mapper{}, err
	}
	var mapper Mapper
	for _, mapping := range file.Mappings {
		if mapping.Name == prefix+"response_time_seconds" {
			mapper.Milliseconds = mapping.Scale == 0 || mapping.Scale == 1
		}
		if !isStock(mapping.Name, mapping.Labels) {
			mapper.Unsupported = append(mapper.Unsupported, mapping.Match)
		}
	}
	return mapper, nil
}

func isStock(name string, labels map[string]string) bool {
	for label := range labels {
		if !slices.Contains([]string{"domain", "key1", "key2", "grpc_method", "err_type"}, label) {
			return false
		}
	}
	metric, hasPrefix := strings.CutPrefix(name, prefix)
	return hasPrefix && slices.Contains([]string{
		"rate_limit_total_hits", "rate_limit_within_limit", "rate_limit_near_limit", "rate_limit_over_limit", "rate_limit_shadow_mode",
		"total_requests", "response_time_seconds", "should_rate_limit_error", "config_load_success", "config_load_error",
	}, metric)
}
