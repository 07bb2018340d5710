// Demo holds what the tour needs besides Envoy, Redis and ext-limiter: an upstream
// that misbehaves on request, a health check for images without a shell, and a way
// to run docker-compose.yml as plain processes that listen on loopback only.
package main

import (
	"fmt"
	"net/http"

	"github.com/alecthomas/kong"
)

func main() {
	var cli struct {
		Up       upCmd       `cmd:"" help:"Run the compose file's Envoy, and all it depends on, as plain processes."`
		Upstream upstreamCmd `cmd:"" help:"Serve an upstream that obeys ?status=500 and ?delay=1s."`
		Probe    probeCmd    `cmd:"" help:"Fail unless a URL answers 200."`
	}
	command := kong.Parse(&cli)
	command.FatalIfErrorf(command.Run())
}

type probeCmd struct {
	URL string `arg:""`
}

func (c probeCmd) Run() error {
	response, err := http.Get(c.URL)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", c.URL, response.Status)
	}
	return nil
}
