package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// found returns the first group of each match, and fails the test if there is none.
func found(t *testing.T, pattern, text string) (groups []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	if len(groups) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return groups
}

func TestDocsListTheCommandsAndFlagsOfTheBinary(t *testing.T) {
	operations := readPage(t, "operations.md")
	var commands, rows []string
	flags := []string{"help", "version"}
	for _, command := range newParser(new(cli)).Model.Children {
		commands = append(commands, command.Name)
		if command.Name != "serve" {
			continue
		}
		for _, f := range command.Flags {
			flags = append(flags, f.Name)
			rows = append(rows, strings.Replace(fmt.Sprintf("`--%s` | `%s` | `%s` |", f.Name, f.Envs[0], f.Default), " `` ", " ", 1))
		}
	}
	if got := found(t, "(?m)^\\| (`--.*?\\|.*?\\|.*?\\|)", operations); !slices.Equal(got, rows) {
		t.Errorf("the docs have\n%s\nthe binary has\n%s", strings.Join(got, "\n"), strings.Join(rows, "\n"))
	}
	if got := found(t, "(?m)^\\| `ext-limiter (.*?)`", operations); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(commands))) {
		t.Errorf("the docs have the commands %v, the binary has %v", got, commands)
	}

	both := operations + readPage(t, "migrating-from-ratelimit.md")
	for _, name := range found(t, `--([a-z][a-z-]*)`, both) {
		if !slices.Contains(flags, name) {
			t.Errorf("serve has no --%s", name)
		}
	}
	// That page is held to what the binary exports.
	monitoring := readPage(t, "monitoring.md")
	for _, name := range found(t, `ext_limiter_(\w+)`, both) {
		if !regexp.MustCompile(`(\b|_)` + name + `\b`).MatchString(monitoring) {
			t.Errorf("there is no metric %s", name)
		}
	}
}

func TestExamplesOfServeParse(t *testing.T) {
	operations := readPage(t, "operations.md")
	for _, line := range found(t, `(?m)ext-limiter (serve --.*)$`, operations+readPage(t, "tracing.md")+description+"\n"+new(serveCmd).Help()) {
		if _, err := newParser(new(cli)).Parse(strings.Fields(line)); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
	for _, body := range found(t, `/json -d '(.*)'`, operations) {
		if err := envoyapi.ParseJSON([]byte(body), new(descriptors.Request)); err != nil {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestVariablesStandInForFlags(t *testing.T) {
	for name, value := range map[string]string{"RULES": "r", "GRPC": ":1", "SHADOW": "true", "DRAIN": "3s", "LOG_LEVEL": "WARN"} {
		t.Setenv("EXT_LIMITER_"+name, value)
	}
	t.Setenv("EXT_LIMITER_VERSION", "1.2.3") // a likely name in a deployment, and no request for the version
	var c cli
	if _, err := newParser(&c).Parse([]string{"serve", "--grpc", ":2"}); err != nil {
		t.Fatal(err)
	}
	if s := c.Serve; s.Rules != "r" || s.GRPC != ":2" || !s.Shadow || s.Drain != 3*time.Second || s.LogLevel != slog.LevelWarn {
		t.Errorf("got %+v", s)
	}
}

func TestFlagsThatMakeNoSenseAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--tls-cert c":      "--tls-key",
		"--tls-client-ca c": "--tls-cert",
		"--tls-cert c --tls-key k --tls-client-san n": "--tls-client-ca",
		"--tracing-endpoint collector:4318":           "--tracing-endpoint",
		"--tracing-sample-rate 50":                    "from 0 to 1",
		"--tracing-protocol udp":                      "http or grpc",
		"--max-keys 0":                                "--max-keys",
		"--max-held 0":                                "--max-held",
		"--drain=-1s":                                 "--drain",
		"--log-format xml":                            "--log-format",
		"--log-level loud":                            "--log-level",
	} {
		if _, err := newParser(new(cli)).Parse(strings.Fields("serve --rules r " + args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %s named in: %v", args, want, err)
		}
	}
}

func TestRedisPasswordStaysOutOfHelpAndErrors(t *testing.T) {
	const url = "redis://user:hunter2@127.0.0.1:1"
	t.Setenv("EXT_LIMITER_REDIS", url)
	var said bytes.Buffer
	for _, args := range [][]string{{"--help"}, {url}, {"--redis-url=" + url}, {"--max-keys", url}, {"--log-level", url}} {
		parser := newParser(new(cli))
		for _, option := range []kong.Option{kong.Writers(&said, &said), kong.Exit(func(int) {})} {
			if err := option.Apply(parser); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := parser.Parse(append([]string{"serve", "--rules", "r"}, args...)); err != nil {
			fmt.Fprintln(&said, withoutPasswords(err))
		}
	}
	if text := said.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "$EXT_LIMITER_REDIS") || !strings.Contains(text, "unexpected argument") {
		t.Errorf("the output is:\n%s", text)
	}
}

func TestBadAddressSaysWhatToDo(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for addr, want := range map[string]string{taken.Addr().String(): "already in use", "8080": "HOST:PORT", "": "HOST:PORT", "127.0.0.1:99999": "invalid port"} {
		if _, err := listenOn("http", addr); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "--http") {
			t.Errorf("%q: %v", addr, err)
		}
	}
}

func TestAnUnusableAdminTokenIsRefusedAndNotShown(t *testing.T) {
	for _, token := range []string{"hunter2\nhunter2", " \n"} {
		t.Setenv("EXT_LIMITER_ADMIN_TOKEN", token)
		for _, args := range []string{"serve --rules r", "top shop"} {
			_, err := newParser(new(cli)).Parse(strings.Fields(args))
			if err == nil || !strings.Contains(err.Error(), "--admin-token") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s with %q: %v", args, token, err)
			}
		}
	}
}
