package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/adminapi"
)

type usageCmd struct {
	Domain      string   `arg:"" help:"The domain of the rules."`
	Descriptors []string `arg:"" optional:"" name:"descriptor" help:"A descriptor, as key=value,key=value. If you give none, they are read from standard input, one on each line."`
	Resource    string   `env:"-" placeholder:"NAME" help:"A named resource, or system, instead of descriptors."`

	Service clientFlags `embed:""`
}

func (*usageCmd) Help() string {
	return `Asking does not count against any limit. With Redis, the figures cover all replicas.

Examples:

	ext-limiter usage shop user=alice
	ext-limiter usage shop --resource checkout
	ext-limiter usage shop --json < customers.txt`
}

func (c *usageCmd) Run() error {
	usage, err := c.ask(context.Background())
	if err != nil {
		return err
	}
	return c.Service.print(usage, usageTable(usage), usage.Stale)
}

func (c *usageCmd) ask(ctx context.Context) (usage adminapi.UsageResponse, err error) {
	asked := c.Descriptors
	switch {
	case c.Resource != "" && len(asked) > 0:
		return usage, errors.New("give either descriptors or --resource")
	case c.Resource != "":
		return c.Service.client().ResourceUsage(ctx, c.Domain, c.Resource)
	case len(asked) == 0 && strings.Contains(c.Domain, "="):
		return usage, fmt.Errorf("give the domain before the descriptor: ext-limiter usage DOMAIN %s", printable(c.Domain))
	case len(asked) == 0:
		asked, err = readDescriptors(os.Stdin)
		if err != nil {
			return usage, err
		}
	}
	return c.Service.client().Usage(ctx, c.Domain, asked)
}

// readDescriptors reads one from each line that is not blank. There must be at least one.
func readDescriptors(input io.Reader) ([]string, error) {
	text, err := io.ReadAll(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	var list []string
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		if _, err := descriptors.ParseDescriptor(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		list = append(list, line)
	}
	if len(list) == 0 {
		return nil, errors.New("give a descriptor, as an argument or on standard input, or --resource")
	}
	return list, nil
}

func usageTable(usage adminapi.UsageResponse) [][]string {
	rows := [][]string{{"DESCRIPTOR", "RULE", "LIMIT", "USED", "REMAINING", "RESET", "NOTES"}}
	for _, d := range usage.Descriptors {
		target := targetCell(d.Descriptor, d.Resource)
		switch {
		case d.Blocked:
			rows = append(rows, []string{target, "-", "-", "-", "-", "-", "blocked"})
		case len(d.Rules) == 0:
			rows = append(rows, []string{target, "-", "-", "-", "-", "-", "no rule applies"})
		}
		for _, r := range d.Rules {
			row := []string{target, r.Rule, "-", "-", "-", "-", usageNotes(r, d.Resource)}
			if r.State == "" {
				copy(row[2:], []string{numberCell(r.Limit), numberCell(r.Used), numberCell(r.Remaining)})
			}
			if r.ResetSeconds > 0 {
				row[5] = (time.Duration(r.ResetSeconds) * time.Second).String()
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func usageNotes(r adminapi.RuleUsage, askedResource string) string {
	var notes []string
	if r.State != "" {
		notes = append(notes, "breaker "+r.State)
	}
	if r.LockedOut {
		notes = append(notes, "locked out")
	}
	if r.Overridden {
		notes = append(notes, "overridden")
	}
	if r.Shadow {
		notes = append(notes, "shadow")
	}
	if r.Resource != "" && r.Resource != askedResource {
		notes = append(notes, "shared by all of "+r.Resource)
	}
	return strings.Join(notes, ", ")
}
