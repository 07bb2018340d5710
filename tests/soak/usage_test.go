//go:build soak

package soak

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const megabyte = 1e6

// usage is what a replica holds at one moment.
type usage struct{ heap, resident, goroutines, keys float64 }

func (s *soak) measureUsage() {
	for i, l := range s.replicas {
		// Only the heap that survives a collection tells a leak from garbage.
		profile := rig.Get(s, "http://"+l.Admin+"/debug/pprof/heap?gc=1&debug=1").Body
		heap, err := strconv.ParseFloat(regexp.MustCompile(`# HeapAlloc = (\d+)`).FindStringSubmatch(profile)[1], 64)
		if err != nil {
			s.Fatal(err)
		}
		s.usage[i] = append(s.usage[i], usage{
			heap:       heap / megabyte,
			resident:   l.Metric("process_resident_memory_bytes") / megabyte,
			goroutines: l.Metric("go_goroutines"),
			keys:       l.Metric("ext_limiter_keys"),
		})
	}
}

// checkUsage compares the last third of each replica's life with the middle
// third. In the first it is still warming up.
func (s *soak) checkUsage() {
	for _, figure := range []struct {
		name  string
		of    func(usage) float64
		noise float64 // growth up to this counts as flat
	}{
		{"live heap, MB", func(u usage) float64 { return u.heap }, 1.5},
		{"resident memory, MB", func(u usage) float64 { return u.resident }, 8},
		{"goroutines", func(u usage) float64 { return u.goroutines }, 10},
		{"keys", func(u usage) float64 { return u.keys }, 300},
	} {
		for i, life := range s.usage {
			third := len(life) / 3
			before, after := median(life[third:2*third], figure.of), median(life[2*third:], figure.of)
			s.Logf("replica %d, %s: %.1f, then %.1f", i+1, figure.name, before, after)
			if before == 0 || after > before+figure.noise {
				s.Errorf("replica %d, %s: not flat, or not measured", i+1, figure.name)
			}
		}
	}
}

func median(samples []usage, of func(usage) float64) float64 {
	var values []float64
	for _, u := range samples {
		values = append(values, of(u))
	}
	slices.Sort(values)
	return values[len(values)/2]
}
