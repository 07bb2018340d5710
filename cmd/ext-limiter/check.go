package main

import (
	"fmt"
	"os"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/files"
)

type checkCmd struct {
	Path string `arg:"" help:"A rule file, or a folder of them."`
}

func (*checkCmd) Help() string {
	return `Prints each error with its file, line and column, and says how to fix it. Exits with 1 if there is an error.

A rule that loads but is probably a mistake gets a warning. Warnings do not change the exit code.

Example:

	ext-limiter check rules/`
}

func (c *checkCmd) Run() error {
	set, err := files.Load(c.Path)
	if err != nil {
		return err
	}
	now := time.Now()
	warnings := set.Warnings(now)
	for _, w := range warnings {
		fmt.Fprintf(os.Stderr, "%s: warning: %s\n", w.At, w.Message)
	}
	summary := counted(set.Len(), "rule") + " in " + counted(len(set.Domains()), "domain")
	if overrides := len(set.Overrides(now)); overrides > 0 {
		summary += ", " + counted(overrides, "override")
	}
	if len(warnings) > 0 {
		summary += ", " + counted(len(warnings), "warning")
	}
	fmt.Println("ok:", summary)
	return nil
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
