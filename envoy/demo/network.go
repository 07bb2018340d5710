package main

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
)

const loopback = "127.0.0.1"

// network stands in for the containers' network. It holds, by service and
// container port, a listener that reserves a loopback port until the service starts.
type network map[string]map[string]net.Listener

// reserve finds a loopback port for each port of s: the one that the compose
// file publishes, or a free one if there is none or anyPorts is set.
func (n network) reserve(s service, anyPorts bool) error {
	wanted := map[string]string{}
	for _, port := range s.Expose {
		wanted[port] = "0"
	}
	for _, spec := range s.Ports {
		parts := strings.Split(spec, ":")
		if len(parts) != 3 || parts[0] != loopback {
			return fmt.Errorf("%s: write port %q as %s:PUBLISHED:PORT", s.Name, spec, loopback)
		}
		wanted[parts[2]] = parts[1]
	}
	n[s.Name] = map[string]net.Listener{}
	for port, published := range wanted {
		if anyPorts {
			published = "0"
		}
		listener, err := net.Listen("tcp", net.JoinHostPort(loopback, published))
		if err != nil {
			return fmt.Errorf("%s: %w; stop what uses the port, or change it in %s", s.Name, err, composeFile)
		}
		n[s.Name][port] = listener
	}
	return nil
}

// release frees the ports of a service, for it to listen on.
func (n network) release(name string) {
	for _, listener := range n[name] {
		listener.Close()
	}
}

// translate moves every address in text, as the named service sees it, to its
// loopback port. It knows the spellings of URLs, bash, Envoy and Redis.
func (n network) translate(self, text string) (translated string, err error) {
	hosts := []string{`0\.0\.0\.0`, `127\.0\.0\.1`}
	for name := range n {
		hosts = append(hosts, regexp.QuoteMeta(name))
	}
	address := regexp.MustCompile(`\b(` + strings.Join(hosts, "|") + `)(:|/|, port_value: | --port )(\d+)\b`)
	translated = address.ReplaceAllStringFunc(text, func(match string) string {
		parts := address.FindStringSubmatch(match)
		host, separator, port := parts[1], parts[2], parts[3]
		if n[host] == nil {
			host = self
		}
		listener, listed := n[host][port]
		if !listed {
			err = fmt.Errorf("%s uses port %s of %s, which %s does not list", self, port, host, composeFile)
			return match
		}
		return loopback + separator + strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	})
	if err == nil && strings.Contains(translated, "0.0.0.0") {
		err = fmt.Errorf("%s would listen beyond loopback: put the port right after each 0.0.0.0", self)
	}
	return translated, err
}
