package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// This file lets serve run in place of envoyproxy/ratelimit: it turns that program's
// variables into flags, by the table in ratelimit_env_table.go.

// ratelimitEnv is the variables, and what has come of them. No message quotes one that may hold a secret.
type ratelimitEnv struct {
	values map[string]string
	used   map[string]bool // a flag or a note has been made of these
	given  map[string]bool // the flags that the user set, by name or by their own variables

	notes    []slog.Record // for the log, which does not exist yet
	refusals []error
}

// parseCommandLine fills c from the program's name and arguments, and from its environment.
func parseCommandLine(c *cli, argv, environ []string) (*kong.Context, error) {
	env := newRatelimitEnv(environ)
	args := argv[1:]
	isRatelimit := filepath.Base(argv[0]) == "ratelimit"
	if !isRatelimit && env.values["RUNTIME_ROOT"] == "" && env.values["CONFIG_TYPE"] == "" {
		if len(args) == 0 {
			args = []string{"--help"}
		}
		return newParser(c).Parse(args)
	}

	parser := newParser(c, kong.ResolverFunc(env.resolve))
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		if isRatelimit {
			args = env.withoutStrayFlags(args, parser.Model)
		}
		args = append([]string{"serve"}, args...)
	}
	command, err := parser.Parse(args)
	if env.given != nil { // the command is serve
		env.reviewTheRest()
		c.Serve.notes = env.notes
	}
	return command, cmp.Or(errors.Join(env.refusals...), err)
}

func newRatelimitEnv(environ []string) *ratelimitEnv {
	env := &ratelimitEnv{values: map[string]string{}, used: map[string]bool{}}
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		env.values[name] = value
	}
	return env
}

// withoutStrayFlags drops the flags that serve does not have, with their values.
// envoyproxy/ratelimit reads no arguments, so manifests have come to pass it some.
func (e *ratelimitEnv) withoutStrayFlags(args []string, app *kong.Application) (kept []string) {
	known := map[string]bool{"-h": true}
	serve := app.Children[slices.IndexFunc(app.Children, func(n *kong.Node) bool { return n.Name == "serve" })]
	for _, flag := range slices.Concat(app.Flags, serve.Flags) {
		known["--"+flag.Name] = true
	}
	isStray := false
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			name, _, _ := strings.Cut(arg, "=")
			isStray = !known[name]
			if isStray {
				e.note(slog.LevelWarn, "ignoring a flag that serve does not have", "flag", name)
			}
		}
		if !isStray {
			kept = append(kept, arg)
		}
	}
	return kept
}

// resolve gives kong the value of a flag of serve that the user has not set, or nil.
func (e *ratelimitEnv) resolve(parsed *kong.Context, parent *kong.Path, flag *kong.Flag) (any, error) {
	if parent.Command == nil || parent.Command.Name != "serve" {
		return nil, nil
	}
	if e.given == nil {
		e.given = givenFlags(parsed)
	}
	for _, row := range ratelimitVariables() {
		if row.flag != flag.Name || e.given[flag.Name] || !row.appliesTo(e) {
			continue
		}
		if value := row.value(e); value != "" {
			return value, nil
		}
	}
	return nil, nil
}

func givenFlags(parsed *kong.Context) map[string]bool {
	given := map[string]bool{}
	for _, flag := range parsed.Flags() {
		given[flag.Name] = slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" })
	}
	for _, step := range parsed.Path {
		if step.Flag != nil {
			given[step.Flag.Name] = true
		}
	}
	return given
}

// reviewTheRest refuses or notes each variable of the table that is set and has not become a flag.
func (e *ratelimitEnv) reviewTheRest() {
	e.note(slog.LevelInfo, "running in place of envoyproxy/ratelimit, with two differences in results: "+
		"a request that one rule refuses charges no other, and weeks, months and years follow the UTC calendar")
	e.noteTracingByOTEL()
	var overruled []string
	for _, row := range ratelimitVariables() {
		names := e.unused(row.names)
		list := strings.Join(names, " ")
		switch {
		case len(names) == 0:
		case row.verdict == honoured || !row.appliesTo(e):
			overruled = append(overruled, names...)
		case row.verdict == refused:
			e.refuse(list, row.reason)
		case row.verdict == unsupported:
			e.note(slog.LevelWarn, "not supported: "+row.reason, "variables", list)
		default:
			e.note(slog.LevelInfo, "ignored: "+row.reason, "variables", list)
		}
	}
	if len(overruled) > 0 {
		e.note(slog.LevelInfo, "ignored: their feature is off, or a flag or another variable overrides them", "variables", strings.Join(overruled, " "))
	}
}

// unused returns the variables among names that are set and not yet used, and marks them used.
func (e *ratelimitEnv) unused(names string) (found []string) {
	for _, name := range slices.Sorted(maps.Keys(e.values)) {
		if e.values[name] != "" && !e.used[name] && listsVariable(names, name) {
			e.used[name] = true
			found = append(found, name)
		}
	}
	return found
}

func listsVariable(names, name string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(listed string) bool {
		prefix, isPrefix := strings.CutSuffix(listed, "*")
		return name == listed || isPrefix && strings.HasPrefix(name, prefix)
	})
}

func (e *ratelimitEnv) note(level slog.Level, message string, attrs ...any) {
	record := slog.NewRecord(time.Now(), level, message, 0)
	record.Add(attrs...)
	e.notes = append(e.notes, record)
}

// logNotes writes the notes at any log level, because the default of LOG_LEVEL would hide most of them.
func logNotes(ctx context.Context, log *slog.Logger, notes []slog.Record) {
	for _, note := range notes {
		_ = log.Handler().Handle(ctx, note) // there is nowhere else to say that the log has failed
	}
}

func (e *ratelimitEnv) refuse(name, reason string) {
	err := fmt.Errorf("%s: %s", name, reason)
	if !slices.ContainsFunc(e.refusals, func(other error) bool { return other.Error() == err.Error() }) {
		e.refusals = append(e.refusals, err)
	}
}

// text returns a variable, or fallback if it is empty.
func (e *ratelimitEnv) text(name, fallback string) string {
	e.used[name] = true
	return cmp.Or(e.values[name], fallback)
}

// checked is text for a variable that parse must accept. It must not be a secret.
func checked[T any](e *ratelimitEnv, name, fallback, want string, parse func(string) (T, error)) string {
	text := e.text(name, fallback)
	if _, err := parse(text); err != nil && text != "" {
		e.refuse(name, fmt.Sprintf("%q is not %s", text, want))
		return fallback
	}
	return text
}

func (e *ratelimitEnv) isOn(name string) bool {
	on, _ := strconv.ParseBool(checked(e, name, "", "true or false", strconv.ParseBool))
	return on
}

func (e *ratelimitEnv) duration(name, fallback string) string {
	return checked(e, name, fallback, "a duration such as 10s", time.ParseDuration)
}

func (e *ratelimitEnv) number(name string) string {
	return checked(e, name, "", "a number", func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })
}

func (e *ratelimitEnv) port(name, fallback string) string {
	return checked(e, name, fallback, "a port number", func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 16) })
}

// choice returns the one of choices that a variable names, in any letter case. The first is the default.
func (e *ratelimitEnv) choice(name string, choices ...string) string {
	text := e.text(name, choices[0])
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) })
	if i < 0 {
		e.refuse(name, fmt.Sprintf("%q is not one of %s", text, strings.Join(choices, ", ")))
		return choices[0]
	}
	return choices[i]
}
