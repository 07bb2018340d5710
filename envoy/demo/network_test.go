package main

import (
	"net"
	"strings"
	"testing"
)

func reserved(t *testing.T, s service) network {
	t.Helper()
	n := network{}
	if err := n.reserve(s, true); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.release(s.Name) })
	return n
}

func TestTranslateKnowsEachSpelling(t *testing.T) {
	n := reserved(t, service{Name: "redis", Expose: []string{"6379"}})
	_, port, _ := strings.Cut(n["redis"]["6379"].Addr().String(), ":")
	for text, want := range map[string]string{
		"redis://redis:6379/0":               "redis://127.0.0.1:" + port + "/0",
		"3<>/dev/tcp/127.0.0.1/6379":         "3<>/dev/tcp/127.0.0.1/" + port,
		"{address: redis, port_value: 6379}": "{address: 127.0.0.1, port_value: " + port + "}",
		"--bind 0.0.0.0 --port 6379":         "--bind 127.0.0.1 --port " + port,
		"GET /ready HTTP/1.1":                "GET /ready HTTP/1.1",
	} {
		if got, err := n.translate("redis", text); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestTranslateRefusesWhatItCannotKeepOnLoopback(t *testing.T) {
	n := reserved(t, service{Name: "redis", Expose: []string{"6379"}})
	for text, want := range map[string]string{
		"redis://redis:6380":         "does not list",
		"--port 6379 --bind 0.0.0.0": "beyond loopback",
	} {
		if _, err := n.translate("redis", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want %q", text, err, want)
		}
	}
}

func TestPortInUseSaysWhatToDo(t *testing.T) {
	taken := reserved(t, service{Name: "other", Expose: []string{"80"}})["other"]["80"].Addr().(*net.TCPAddr)
	err := network{}.reserve(service{Name: "envoy", Ports: []string{taken.String() + ":10000"}}, false)
	if err == nil || !strings.Contains(err.Error(), taken.String()) || !strings.Contains(err.Error(), "stop what uses the port") {
		t.Errorf("got error %v, want the address and a remedy", err)
	}
}
