package main

import "context"

type topCmd struct {
	Domain string `arg:"" help:"The domain of the rules."`
	Rule   string `env:"-" placeholder:"NAME" help:"List only the callers of this rule."`
	Count  int    `env:"-" short:"n" default:"20" help:"How many to list."`

	Service clientFlags `embed:""`
}

func (*topCmd) Help() string {
	return `Lists callers whether or not they are being refused.

Examples:

	ext-limiter top shop
	ext-limiter top shop --rule monthly -n 5`
}

func (c *topCmd) Run() error {
	top, err := c.Service.client().Top(context.Background(), c.Domain, c.Rule, c.Count)
	if err != nil {
		return err
	}
	rows := [][]string{{"DESCRIPTOR", "RULE", "LIMIT", "USED"}}
	for _, user := range top.Top {
		rows = append(rows, []string{user.Descriptor, user.Rule, numberCell(user.Limit), numberCell(user.Used)})
	}
	return c.Service.print(top, rows, top.Stale)
}
