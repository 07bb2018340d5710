package main

import (
	"context"

	"github.com/ext-limiter/ext-limiter/internal/adminapi"
)

type resetCmd struct {
	Domain     string `arg:"" help:"The domain of the rules."`
	Descriptor string `arg:"" optional:"" help:"Whose counts to clear, as key=value,key=value."`
	Resource   string `env:"-" placeholder:"NAME" help:"A named resource, or system, instead of a descriptor."`
	Rule       string `env:"-" placeholder:"NAME" help:"Clear only this rule."`

	Service clientFlags `embed:""`
}

func (*resetCmd) Help() string {
	return `Clears counts, concurrency slots, lockouts, breakers and warm-up, on every replica.

Examples:

	ext-limiter reset shop user=alice
	ext-limiter reset shop --resource checkout --rule errors`
}

func (c *resetCmd) Run() error {
	descriptor, err := jsonSafe(c.Descriptor)
	if err != nil {
		return err
	}
	request := adminapi.ResetRequest{Domain: c.Domain, Descriptor: descriptor, Resource: c.Resource, Rule: c.Rule}
	reset, err := c.Service.client().Reset(context.Background(), request)
	if err != nil {
		return err
	}
	rows := [][]string{{"RESET", "RULE", "BEFORE"}}
	for _, before := range reset.Before {
		rows = append(rows, []string{targetCell(descriptor, c.Resource), before.Rule, beforeCell(before)})
	}
	return c.Service.printChange(reset, rows, reset.Notes)
}

func beforeCell(r adminapi.RuleUsage) string {
	switch {
	case r.State != "":
		return "breaker " + r.State
	case r.LockedOut:
		return "locked out"
	}
	return numberCell(r.Used) + " used"
}
