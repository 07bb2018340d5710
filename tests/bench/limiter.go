package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	domain        = "bench"
	descriptorKey = "user"
	namedRule     = "daily"
	rulesPath     = "rules/rules.yaml"

	// defaultMaxKeys is the most that a row may ask of the default settings.
	defaultMaxKeys = 4_000_000
)

// limiter is what a trial knows of ext-limiter beyond any other server.
type limiter struct {
	share               string
	httpPort, adminPort string
	startup             time.Duration
	warm                counters // as they stood before the first round
}

// limiterServer is ext-limiter with its default settings: in memory, or
// sharing its rules through Redis.
func (s *settings) limiterServer(share string) server {
	name := "ext-limiter in memory"
	if share != "" {
		name = "ext-limiter, Redis " + share
	}
	return server{name: name, start: func(t *trial) error {
		l := &limiter{share: share, httpPort: freePort(), adminPort: freePort()}
		t.ours = l
		args := []string{"serve", "--rules", rulesPath, "--grpc", address(t.grpcPort), "--http", address(l.httpPort), "--admin", address(l.adminPort)}
		if t.keys > defaultMaxKeys {
			args = append(args, "--max-keys", strconv.FormatInt(t.keys+t.keys/4, 10))
		}
		if share != "" {
			if err := t.startRedis(); err != nil {
				return err
			}
			args = append(args, "--redis", t.redisURL())
		}
		if t.traced {
			args = append(args, "--tracing-endpoint", t.startCollector())
		}
		if err := t.writeRules(); err != nil {
			return err
		}
		// The state file is on, as it is by default, but each start finds none.
		stateHome, err := os.MkdirTemp(t.dir, "state")
		if err != nil {
			return err
		}
		start := time.Now()
		if err := t.serve(t.grpcPort, append([]string{"XDG_STATE_HOME=" + stateHome}, t.env...), s.limiter, args...); err != nil {
			return err
		}
		err = t.await(func() error {
			_, err := get(l.httpPort, "/healthcheck")
			return err
		})
		l.startup = time.Since(start)
		return err
	}}
}

// startCollector returns the URL of a trace collector that discards what it gets, until the trial ends.
func (t *trial) startCollector() string {
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the audit finds any spans that are lost
	}))
	context.AfterFunc(t.ctx, collector.Close)
	return collector.URL
}

// writeRules writes the row's rules for ext-limiter, and any further entries.
func (t *trial) writeRules(further ...string) error {
	return t.write(rulesPath, t.ruleFile(t.ours.share, slices.Concat(t.entries, further)))
}

// ruleFile spells the row's rules. For a rate_limit, ratelimit reads the same file.
func (t *trial) ruleFile(share string, further []string) []byte {
	keys := t.kind.admits
	if t.refused {
		keys = t.kind.refuses
	}
	if share != "" {
		keys += ", share: " + share
	}
	rule := fmt.Sprintf(t.kind.form, keys)

	file := fmt.Appendf(nil, "domain: %s\ndescriptors:\n", domain)
	if t.selector == "" {
		file = fmt.Appendf(file, "  - {key: %s, %s}\n", descriptorKey, rule)
	} else {
		value := make([]byte, valueLen)
		for i := range t.keys {
			t.spell(value, i)
			file = fmt.Appendf(file, "  - {key: %s, %s, %s}\n", descriptorKey, fmt.Sprintf(t.selector, value), rule)
		}
	}
	for _, entry := range further {
		file = fmt.Appendf(file, "  - {%s}\n", entry)
	}
	if t.door == extAuthz || t.door == extProc || t.door == checkDoor {
		file = fmt.Appendf(file, "authz:\n  descriptors: [[{key: %s, from: header.%s}]]\n", descriptorKey, userHeader)
	}
	file = append(file, t.topLevel...)
	if t.overrides > 0 {
		file = t.appendOverrides(file)
	}
	return file
}

// appendOverrides gives the first keys a limit of their own.
func (t *trial) appendOverrides(file []byte) []byte {
	file = append(file, "overrides:\n"...)
	value := make([]byte, valueLen)
	for i := range t.overrides {
		t.spell(value, i)
		file = fmt.Appendf(file, "  - {match: %s=%s, rule: %s, limit: %d}\n", descriptorKey, value, namedRule, roomy-1)
	}
	return file
}

// counters are ext-limiter's metrics without their prefix, each summed over its labels.
// "late" is the part of calls_total with that verdict.
type counters map[string]float64

func (l *limiter) scrape() (counters, error) {
	text, err := get(l.httpPort, "/metrics")
	if err != nil {
		return nil, err
	}
	c := counters{}
	lines := bufio.NewScanner(bytes.NewReader(text))
	for lines.Scan() {
		if line, ours := strings.CutPrefix(lines.Text(), "ext_limiter_"); ours {
			value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			if err != nil {
				return nil, err
			}
			c[line[:strings.IndexAny(line, "{ ")]] += value
			if strings.Contains(line, `verdict="late"`) {
				c["late"] += value
			}
			if strings.HasPrefix(line, `spans_total{result="sent"`) {
				c["sent spans"] += value
			}
		}
	}
	return c, lines.Err()
}

// audit checks by ext-limiter's own metrics that it did the work that the row claims.
func (t *trial) audit(figures sample) error {
	c, err := t.ours.scrape()
	if err != nil {
		return err
	}
	for _, name := range []string{"unmatched_descriptors_total", "unknown_domain_total", "missing_sources_total", "ignored_tickets_total", "evictions_total"} {
		if c[name] > 0 {
			return fmt.Errorf("%s is %.0f", name, c[name])
		}
	}
	if c["decisions_total"] < t.decisions {
		return fmt.Errorf("rules decided %.0f of %.0f calls", c["decisions_total"], t.decisions)
	}
	if t.traced && c["sent spans"] < t.decisions*0.9 { // the last batch is still to go
		return fmt.Errorf("%.0f of %.0f calls were traced", c["sent spans"], t.decisions)
	}
	if t.redis == nil {
		if c["keys"] < float64(t.keys) && t.keys > 1 {
			return fmt.Errorf("%.0f of %d keys are live", c["keys"], t.keys)
		}
		return nil
	}
	figures[withoutRedis] = c["decisions_without_redis_total"] - t.ours.warm["decisions_without_redis_total"]
	if c["redis_up"] != 1 || figures[withoutRedis] > t.decisions/100 {
		return fmt.Errorf("%.0f of %.0f calls were decided without Redis, and redis_up is %.0f", figures[withoutRedis], t.decisions, c["redis_up"])
	}
	return nil
}

// profile saves a CPU profile of further rounds, which count for nothing else.
func (t *trial) profile() error {
	if err := os.MkdirAll(t.profiles, 0o755); err != nil {
		return err
	}
	name := regexp.MustCompile(`\W+`).ReplaceAllString(t.label(), "-") + ".pprof"
	seconds := math.Ceil(t.duration.Seconds() * float64(t.rounds))
	saved := make(chan error, 1)
	go func() {
		data, err := get(t.ours.adminPort, fmt.Sprint("/debug/pprof/profile?seconds=", seconds))
		if err == nil {
			err = os.WriteFile(filepath.Join(t.profiles, name), data, 0o644)
		}
		saved <- err
	}()
	for len(saved) == 0 {
		if _, err := t.measure(t); err != nil {
			return err
		}
	}
	return <-saved
}

func get(port, path string) ([]byte, error) {
	response, err := http.Get("http://" + address(port) + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(path + ": " + response.Status)
	}
	return io.ReadAll(response.Body)
}
