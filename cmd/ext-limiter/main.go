// Command ext-limiter is a rate limit service for Envoy, and the tools for its rule files.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// version is set by the linker in a release build.
var version string

// cli is the command line. Each subcommand has a file of its own.
type cli struct {
	Serve serveCmd `cmd:"" help:"Run the service."`

	Version kong.VersionFlag `help:"Print the version." env:"-"`
}

const description = `Rate limits, pacing, concurrency limits and circuit breakers for Envoy.

Examples:

	ext-limiter check rules/
	ext-limiter explain --rules rules/ shop user=alice
	ext-limiter serve --rules rules/`

func main() {
	parser := newParser(new(cli))
	command, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	if err := command.Run(); err != nil {
		// With no prefix, so that editors can follow a file:line:column.
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newParser(c *cli) *kong.Kong {
	return kong.Must(c,
		kong.Name("ext-limiter"),
		kong.Description(description),
		kong.DefaultEnvars("EXT_LIMITER"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.ShortUsageOnError(),
		kong.Vars{"version": "ext-limiter " + buildVersion()},
		serveDefaults(),
	)
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
