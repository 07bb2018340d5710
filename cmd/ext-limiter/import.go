package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/sentinel"
)

type importCmd struct {
	From   sentinel.Version `env:"-" default:"1.8" enum:"1.6,1.8" help:"The version of Sentinel for Java that ran the degrade rules: 1.6 or 1.8. For 1.7, write 1.6."`
	Domain string           `env:"-" default:"sentinel" placeholder:"NAME" help:"The domain of the rule file. The default is sentinel."`

	Flow    []kong.NamedFileContentFlag `env:"-" sep:"none" placeholder:"FILE" help:"Flow rules, or isolation rules, as JSON."`
	Degrade []kong.NamedFileContentFlag `env:"-" sep:"none" placeholder:"FILE" help:"Degrade (circuit breaker) rules, as JSON."`
	System  []kong.NamedFileContentFlag `env:"-" sep:"none" placeholder:"FILE" help:"System rules, as JSON."`

	SkipUnsupported bool `env:"-" help:"Import the rest when some rules have no equivalent. Those are listed on standard error."`
}

func (*importCmd) Help() string {
	return `It reads the rules of Sentinel for Java and of sentinel-golang, and tells them apart by their fields.
A rule that can only be approximated gets a comment. A rule with no equivalent is an error, unless you pass --skip-unsupported.
Repeat a flag to import several files.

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
	result, err := sentinel.Import(c.Domain, sentinel.Rules{
		From:            c.From,
		Flow:            sentinelFiles(c.Flow),
		Degrade:         sentinelFiles(c.Degrade),
		System:          sentinelFiles(c.System),
		SkipUnsupported: c.SkipUnsupported,
	})
	if err != nil {
		return err
	}
	for _, name := range result.EmptyFiles {
		fmt.Fprintln(os.Stderr, "warning:", name, "has no rules")
	}
	for _, skipped := range result.Skipped {
		fmt.Fprintln(os.Stderr, "skipped", skipped)
	}
	_, err = os.Stdout.Write(result.RuleFile)
	return err
}

func sentinelFiles(flags []kong.NamedFileContentFlag) []descriptors.File {
	var files []descriptors.File
	for _, flag := range flags {
		files = append(files, descriptors.File{Name: flag.Filename, Text: flag.Contents})
	}
	return files
}
