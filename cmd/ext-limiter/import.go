package main

import (
	"errors"
	"os"

	"github.com/alecthomas/kong"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/sentinel"
)

type importCmd struct {
	From   sentinel.Version `env:"-" default:"1.8" enum:"1.6,1.8" help:"The Sentinel that ran the degrade rules: 1.6 (also for 1.7) or 1.8."`
	Domain string           `env:"-" default:"sentinel" placeholder:"NAME" help:"The domain of the rule file. The default is sentinel."`

	Flow    kong.NamedFileContentFlag `env:"-" placeholder:"FILE" help:"Flow rules, as JSON."`
	Degrade kong.NamedFileContentFlag `env:"-" placeholder:"FILE" help:"Degrade rules, as JSON."`
	System  kong.NamedFileContentFlag `env:"-" placeholder:"FILE" help:"System rules, as JSON."`
}

func (*importCmd) Help() string {
	return `What can only be approximated gets a comment. What cannot be carried over is an error.

Example:

	ext-limiter import-sentinel --flow flow.json --degrade degrade.json > rules/sentinel.yaml`
}

func (c *importCmd) Validate() error {
	if c.Flow.Filename+c.Degrade.Filename+c.System.Filename == "" {
		return errors.New("give at least one of --flow, --degrade and --system")
	}
	return nil
}

func (c *importCmd) Run() error {
	file := func(f kong.NamedFileContentFlag) descriptors.File {
		return descriptors.File{Name: f.Filename, Text: f.Contents}
	}
	text, err := sentinel.Import(c.Domain, sentinel.Rules{From: c.From, Flow: file(c.Flow), Degrade: file(c.Degrade), System: file(c.System)})
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(text)
	return err
}
