package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/statefile"
)

// longSpan is the span from which a rule's counts are worth a warning if a restart would lose them.
const longSpan = time.Hour

// state is what the service keeps between runs. The zero state keeps nothing, by choice.
type state struct {
	file     *statefile.File
	unusable error // why there is no file in the default place
	unneeded bool  // there is none because Redis keeps all that the rules had at start-up
}

// openState loads the state file that the flags call for into its sections.
func (c *serveCmd) openState(rules *descriptors.Set, log *slog.Logger, sections ...statefile.Section) (state, error) {
	defaultName := statefile.DefaultName(c.GRPC)
	switch {
	case c.State == "off":
		return state{}, nil
	case c.State != "":
		file, err := statefile.Open(c.State, log, sections...)
		if err != nil {
			return state{}, fmt.Errorf("--state: %w; give each process a file of its own, in a folder that exists and is writable, or use --state off", err)
		}
		return state{file: file}, nil
	case defaultName == "":
		return state{}, nil
	}

	folder, err := statefile.DefaultFolder()
	path := filepath.Join(folder, defaultName)
	if c.Redis.URL != "" && !neededBesideRedis(path, rules) {
		return state{unneeded: true}, nil
	}
	if err != nil {
		return state{unusable: err}, nil
	}
	file, err := statefile.Open(path, log, sections...)
	return state{file: file, unusable: err}, nil
}

// neededBesideRedis reports whether the default file has a use although there is
// a Redis: it has counts from before, to move there, or a long rule is not shared.
func neededBesideRedis(path string, rules *descriptors.Set) bool {
	_, err := os.Stat(path)
	_, hasLongLocalRule := longRule(rules, isLocal)
	return err == nil || hasLongLocalRule
}

func isLocal(rule descriptors.Rule) bool { return rule.Share == engine.Local }

// status is zero if the state is not kept, by choice.
func (s state) status() statefile.Status {
	if s.file == nil {
		return statefile.Status{Err: s.unusable}
	}
	return s.file.Status()
}

func (s state) metrics() []prometheus.Collector {
	if s.file == nil && s.unusable == nil {
		return nil
	}
	return statefile.Collectors(s.status)
}

// warnIfUnusable says once that a restart will lose the counts, as soon as that
// matters to the rules in force. It returns then, or when ctx ends.
func (s state) warnIfUnusable(ctx context.Context, rules *descriptors.Live, log *slog.Logger) {
	const warning = "there is no state file, so a restart resets every count that Redis does not keep; " +
		"set --state to a file in a writable folder, or to off if that does not matter"
	cause := s.unusable
	isAtRisk := func(descriptors.Rule) bool { return true }
	if s.unneeded {
		cause = errors.New("no rule needed one at start-up")
		isAtRisk = isLocal
	}
	if cause == nil {
		return
	}
	if errors.Is(s.unusable, statefile.ErrInUse) {
		log.Warn(warning, "cause", s.unusable)
		return
	}
	for {
		set, replaced := rules.Subscribe()
		if rule, found := longRule(set, isAtRisk); found {
			log.Warn(warning, "cause", cause, "rule", rule.Label, "at", rule.At.String())
			return
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return
		}
	}
}

// longRule returns the first of the picked rules that spans longSpan or more.
func longRule(set *descriptors.Set, pick func(descriptors.Rule) bool) (rule descriptors.Rule, found bool) {
	for _, domain := range set.Domains() {
		for _, resource := range domain.Resources {
			for _, rule := range resource.Rules {
				if rule.Span() >= longSpan && pick(rule) {
					return rule, true
				}
			}
		}
	}
	return descriptors.Rule{}, false
}

// saveNow returns nil if the state is saved, or is not kept by choice.
func (s state) saveNow() error {
	if s.file != nil {
		s.file.SaveNow()
	}
	return s.status().Err
}

func (s state) stopping() {
	if s.file != nil {
		s.file.Stopping()
	}
}

// close saves for the last time.
func (s state) close() error {
	if s.file == nil {
		return nil
	}
	if err := s.file.Close(); err != nil {
		return fmt.Errorf("the last counts were not saved, so the next start goes back to the last good save: %w", err)
	}
	return nil
}
