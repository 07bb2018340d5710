package descriptors

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

// Each case also asks the engine, so the log cannot disagree with what happens to the count.
func TestAReloadNamesTheRulesThatStartAgainFromZero(t *testing.T) {
	const (
		hourly = "flow: [{name: r, limit: 1, per: 1h}]"
		caller = "ip=192.0.2.7"
	)
	ip := func(keys string) string { return "descriptors: [{key: ip, " + keys + "}]" }
	resource := func(name string) string {
		return ip("resource: "+name) + "\nresources: {" + name + ": {" + hourly + "}}"
	}
	two := func(per string) string {
		return ip("value: 192.0.2.7, flow: [{name: r, limit: 1, per: " + per + "}]}, {key: ip, " + hourly)
	}
	const bucket = "{name: r, limit: 1, per: 1h, burst: 1}"
	for name, c := range map[string]struct {
		before, after string
		isLost        bool
	}{
		"nothing":           {ip(hourly), ip(hourly), false},
		"a window is added": {ip(hourly), ip("flow: [{name: s, limit: 9, per: 1h}, {name: r, limit: 1, per: 1h}, {limit: 5}]"), false},
		"the name":          {ip("flow: [{limit: 1, per: 1h}]"), ip(hourly), false},
		"the entry's value": {ip(hourly), ip("value: '192.*', " + hourly), false},
		"one is removed":    {ip("flow: [{limit: 5}, {name: r, limit: 1, per: 1h}]"), ip(hourly), false},
		"per":               {ip("flow: [{name: r, limit: 1, per: 2h}]"), ip(hourly), true},
		"per of one entry":  {two("2h"), two("1h"), true},
		"the kind":          {ip(hourly), ip("flow: [" + bucket + "]"), true},
		"count_by":          {ip(hourly), ip("count_by: [ip], " + hourly), true},
		"the mask":          {ip("mask: {ipv4: 16}, " + hourly), ip("mask: {ipv4: 24}, " + hourly), true},
		"share_threshold":   {ip("value: '1*', " + hourly), ip("value: '1*', share_threshold: true, " + hourly), true},
		"the resource":      {resource("a"), resource("b"), true},
		"a bucket is added": {ip("flow: [" + bucket + "]"), ip("flow: [" + bucket + ", {name: s, limit: 9, per: 1h, burst: 9}]"), true},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			live := NewLive(slog.New(slog.NewTextHandler(&log, nil)))
			mustApply(t, live, "files", ruleFile(c.before))
			l := newLimiter(t, live.Current())
			l.send(caller, "+-")
			mustApply(t, live, "files", ruleFile(c.after))
			l.set = live.Current()
			l.send(caller, map[bool]string{true: "+-", false: "-"}[c.isLost])

			_, warning, warned := strings.Cut(log.String(), "start from zero")
			if warned != c.isLost || warned && !strings.Contains(warning, "dropped=[r]") {
				t.Errorf("the log is\n%s", &log)
			}
		})
	}
}

func TestTheListOfRulesThatStartFromZeroIsBounded(t *testing.T) {
	rules := func(per string) File {
		text := "descriptors:\n"
		for i := range maxLoggedWarnings + 5 {
			text += fmt.Sprintf("- {key: k%d, flow: [{name: r%[1]d, limit: 1, per: %s}]}\n", i, per)
		}
		return ruleFile(text)
	}
	var log strings.Builder
	live := NewLive(slog.New(slog.NewTextHandler(&log, nil)))
	mustApply(t, live, "files", rules("1m"))
	mustApply(t, live, "files", rules("1h"))
	if strings.Count(log.String(), "r19 and 5 more]") != 2 {
		t.Errorf("the log is\n%s", &log)
	}
}
