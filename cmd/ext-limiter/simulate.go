package main

import (
	"fmt"
	"os"

	"github.com/ext-limiter/ext-limiter/descriptors/files"
	"github.com/ext-limiter/ext-limiter/internal/simulate"
)

type simulateCmd struct {
	Rules   string   `required:"" placeholder:"PATH" help:"A rule file, or a folder of them."`
	MaxKeys uint32   `default:"${max_keys}" help:"How many keys to keep in memory, as for serve."`
	File    *os.File `arg:"" default:"-" help:"JSON lines: Envoy's access log, or calls in time order. The default is standard input."`
}

func (*simulateCmd) Help() string {
	return `Writes one line for each call, and a summary for each rule on standard error.
docs/simulate.md has the format for Envoy's access log.

Example:

	ext-limiter simulate --rules rules/ traffic.jsonl

	in:  {"at": "2027-01-02T10:00:00.302Z", "latency_ms": 20, "failed": true,
	      "request": {"domain": "shop", "descriptors": [{"entries": [{"key": "user", "value": "alice"}]}]}}
	out: {"verdict":"pass","wait_ms":0,"rule":""}`
}

func (c *simulateCmd) Run() error {
	defer c.File.Close()
	rules, err := files.Load(c.Rules)
	if err != nil {
		return err
	}
	summary, err := simulate.Run(rules, int(c.MaxKeys), c.File, os.Stdout)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File.Name(), err)
	}
	fmt.Fprint(os.Stderr, summary)
	return nil
}
