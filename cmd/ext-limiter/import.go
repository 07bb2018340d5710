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

	Flow    []kong.NamedFileContentFlag `env:"-" sep:"none" placeholder:"FILE" help:"Flow rules, as JSON."`
	Degrade []kong.NamedFileContentFlag `env:"-" sep:"none" placeholder:"FILE" help:"Degrade rules, as JSON."`
	System  []kong.NamedFileContentFlag `env:"-" sep:"none" placeholder:"FILE" help:"System rules, as JSON."`
}

func (*importCmd) Help() string {
	return `What can only be approximated gets a comment. What cannot be carried over is an error.
Repeat a flag for several files.

Example:

	ext-limiter import-sentinel --flow flow.json --degrade degrade.json > rules/sentinel.yaml`
}

func (c *importCmd) Validate() error {
	if len(c.Flow)+len(c.Degrade)+len(c.System) == 0 {
		return errors.New("give at least one of --flow, --degrade and --system")
	}
	return nil
}

func (c *importCmd) Run() error {
	files := func(flags []kong.NamedFileContentFlag) (files []descriptors.File) {
		for _, f := range flags {
			files = append(files, descriptors.File{Name: f.Filename, Text: f.Contents})
		}
		return files
	}
	text, err := sentinel.Import(c.Domain, sentinel.Rules{From: c.From, Flow: files(c.Flow), Degrade: files(c.Degrade), System: files(c.System)})
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(text)
	return err
}
