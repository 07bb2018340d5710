package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/adminapi"
)

type overrideCmd struct {
	Set  overrideSetCmd  `cmd:"" default:"withargs" help:"Change a limit, block a caller or force a breaker, for a set time."`
	List overrideListCmd `cmd:"" help:"List the overrides in force."`
	End  overrideEndCmd  `cmd:"" help:"End an override now."`
}

type overrideSetCmd struct {
	Domain   string `arg:"" help:"The domain of the rules."`
	Match    string `arg:"" optional:"" help:"The override applies to descriptors that contain these entries: key=value,key=value."`
	Resource string `env:"-" placeholder:"NAME" help:"A named resource, or system, instead of a match."`
	Rule     string `env:"-" placeholder:"NAME" help:"The rule to change."`
	Limit    *int64 `env:"-" xor:"effect" placeholder:"N" help:"The new limit of the rule."`
	Block    bool   `env:"-" xor:"effect" help:"Refuse every call. The same as --limit 0."`
	Breaker  string `env:"-" xor:"effect" placeholder:"STATE" help:"Force the breaker open or closed. Without --rule, this applies to every breaker."`
	For      string `env:"-" required:"" placeholder:"DURATION" help:"How long it lasts, such as 90m, 24h or 7d."`
	Reason   string `env:"-" placeholder:"TEXT" help:"A note, shown in the log and by override list."`

	Service clientFlags `embed:""`
}

func (*overrideSetCmd) Help() string {
	return `The override applies on every replica. It replaces an earlier one for the same target and rule.

Examples:

	ext-limiter override set shop user=alice --rule monthly --limit 5000 --for 24h
	ext-limiter override set shop user=mallory --block --for 7d --reason scraping
	ext-limiter override set shop --resource checkout --breaker open --for 10m`
}

func (c *overrideSetCmd) Run() error {
	if c.Limit != nil && *c.Limit > 0 && c.Rule == "" {
		return errors.New("--limit needs --rule, to name the rule that it changes; to refuse every call, use --block")
	}
	match, err := jsonSafe(c.Match)
	if err != nil {
		return err
	}
	request := adminapi.OverrideRequest{
		Domain: c.Domain, Match: match, Resource: c.Resource, Rule: c.Rule,
		Limit: c.Limit, Breaker: c.Breaker, For: c.For, Reason: c.Reason,
	}
	if c.Block {
		request.Limit = new(int64(0))
	}
	set, err := c.Service.client().SetOverride(context.Background(), request)
	if err != nil {
		return err
	}
	return c.Service.printChange(set, overrideTable(set), set.Notes)
}

type overrideListCmd struct {
	Domain string `arg:"" optional:"" help:"List only the overrides of this domain."`

	Service clientFlags `embed:""`
}

func (c *overrideListCmd) Run() error {
	list, err := c.Service.client().Overrides(context.Background(), c.Domain)
	if err != nil {
		return err
	}
	return c.Service.print(list, overrideTable(list.Overrides...), list.Stale)
}

type overrideEndCmd struct {
	ID string `arg:"" help:"The ID that override set or override list printed."`

	Service clientFlags `embed:""`
}

func (c *overrideEndCmd) Run() error {
	if c.ID == adminapi.SourceFile {
		return errors.New("an override from a rule file has no ID; remove it from the file that ext-limiter override list names")
	}
	ended, err := c.Service.client().EndOverride(context.Background(), c.ID)
	if problem, ok := errors.AsType[*adminapi.Problem](err); ok && problem.Status == http.StatusNotFound {
		return fmt.Errorf("no override in force has the ID %q; take one from the first column of ext-limiter override list", c.ID)
	}
	if err != nil {
		return err
	}
	rows := [][]string{{"ENDED", "DOMAIN", "FOR"}, {ended.ID, ended.Domain, targetCell(ended.Match, ended.Resource)}}
	return c.Service.printChange(ended, rows, ended.Notes)
}

func overrideTable(overrides ...adminapi.Override) [][]string {
	rows := [][]string{{"ID", "DOMAIN", "FOR", "RULE", "EFFECT", "UNTIL", "NOTES"}}
	for _, o := range overrides {
		until := "-"
		if !o.Until.IsZero() {
			until = o.Until.UTC().Format(time.RFC3339)
		}
		notes := cmp.Or(o.At, o.Reason)
		if o.Unused != "" {
			notes = strings.TrimSpace(notes + " (has no effect: " + o.Unused + ")")
		}
		rows = append(rows, []string{cmp.Or(o.ID, o.Source), o.Domain, targetCell(o.Match, o.Resource), cmp.Or(o.Rule, "-"), effectCell(o), until, notes})
	}
	return rows
}

func effectCell(o adminapi.Override) string {
	switch {
	case o.Limit == nil:
		return "breaker " + o.Breaker
	case o.Rule == "":
		return "blocked"
	}
	return "limit " + numberCell(*o.Limit)
}
