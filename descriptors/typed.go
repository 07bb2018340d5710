package descriptors

import (
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/engine"
)

// This file lets other places where people type, such as the admin API, read and answer as rule files do.

// ParseDuration reads a duration such as 90s or 1d12h.
func ParseDuration(text string) (time.Duration, bool) { return model.ParseDuration(text) }

// ParseTime reads a time with its zone, in the usual forms of ISO 8601, or a date.
func ParseTime(text string) (time.Time, bool) { return model.ParseTime(text) }

// MisspeltError is about a name that is close to a known one.
type MisspeltError struct {
	Nearest string
	error
}

// ResourceOf returns the name of the resource that has a rule, or "". It is quick for named resources and system.
func (d *Domain) ResourceOf(rule *engine.Rule) string {
	for _, resource := range slices.Backward(d.Resources) {
		if slices.ContainsFunc(resource.Rules, func(r Rule) bool { return r.Rule == rule }) {
			return resource.Name
		}
	}
	return ""
}
