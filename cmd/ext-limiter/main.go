// Command ext-limiter is a rate limit service for Envoy, and the tools for its rule files.
package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/envoyapi"
)

// version is set by the linker in a release build.
var version string

// cli is the command line. Each subcommand has a file of its own.
type cli struct {
	Serve    serveCmd    `cmd:"" help:"Run the service."`
	Check    checkCmd    `cmd:"" help:"Check rule files for mistakes."`
	Explain  explainCmd  `cmd:"" help:"Show which rules apply to a request, or why none does."`
	Simulate simulateCmd `cmd:"" help:"Replay recorded traffic to see what the rules would refuse."`
	Import   importCmd   `cmd:"" name:"import-sentinel" help:"Convert Alibaba Sentinel's JSON rules to a rule file."`

	Usage    usageCmd    `cmd:"" group:"On a running service" help:"Show how much of each limit a caller has used, and when it resets."`
	Top      topCmd      `cmd:"" group:"On a running service" help:"List the callers that have used the most."`
	Reset    resetCmd    `cmd:"" group:"On a running service" help:"Clear the counts of a caller or a resource."`
	Override overrideCmd `cmd:"" group:"On a running service" help:"Change a limit, block a caller or force a breaker, for a set time."`

	Version kong.VersionFlag `help:"Print the version." env:"-"`
}

const description = `Rate limits, pacing, concurrency limits and circuit breakers for Envoy.

Examples:

	ext-limiter check rules/
	ext-limiter explain --rules rules/ shop user=alice
	ext-limiter serve --rules rules/
	ext-limiter usage shop user=alice`

func main() {
	command, err := parseCommandLine(new(cli), os.Args, os.Environ())
	if err != nil {
		newParser(new(cli)).Fatalf("%s (see --help)", withoutPasswords(err))
	}
	err = command.Run()
	if err != nil {
		// With no prefix, so that editors can follow a file:line:column.
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newParser(c *cli, resolvers ...kong.Resolver) *kong.Kong {
	return kong.Must(c,
		kong.Resolvers(resolvers...),
		kong.Name("ext-limiter"),
		kong.Description(description),
		kong.DefaultEnvars("EXT_LIMITER"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{
			"version":  "ext-limiter " + buildVersion(),
			"max_keys": strconv.Itoa(engine.DefaultMaxKeys),
			"max_held": strconv.Itoa(envoyapi.DefaultMaxHeld),
		},
	)
}

// withoutPasswords returns the text of a usage error, cut off at any URL: a misplaced Redis URL may hold a password.
func withoutPasswords(err error) string {
	return regexp.MustCompile(`://.*`).ReplaceAllString(err.Error(), "://...")
}

func buildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if ok && version == "" {
		return info.Main.Version
	}
	return version
}
