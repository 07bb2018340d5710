// Bench measures ext-limiter beside its peers, and prints one Markdown table.
//
// Rows that are compared with each other take turns, round after round, and
// each figure is the median of its rounds. A server and its Redis share the
// first core, and the load comes from the last. A row fails unless its answers
// are the expected ones, so a server that is set up wrongly cannot look cheap.
//
// It runs on Linux, from the top of the checkout, and needs redis-server and
// util-linux. Everything that it starts listens on loopback.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// settings are the command's flags.
type settings struct {
	limiter, ratelimit, limitador, envoy string // binaries

	rows        *regexp.Regexp
	targetsOnly bool
	list        bool

	rounds   int
	duration time.Duration
	seed     uint64

	chart, profiles string
}

func main() {
	s := settings{rows: regexp.MustCompile("")}
	flag.StringVar(&s.limiter, "ext-limiter", "", "`path` of ext-limiter (default: build this checkout)")
	flag.StringVar(&s.ratelimit, "ratelimit", "", "`path` of envoyproxy/ratelimit; its rows need it")
	flag.StringVar(&s.limitador, "limitador", "", "`path` of limitador-server; its rows need it")
	flag.StringVar(&s.envoy, "envoy", os.Getenv("ENVOY"), "`path` of Envoy; the rows through Envoy need it")
	flag.Func("run", "run the rows whose \"workload: server\" matches this `regexp`", func(text string) (err error) {
		s.rows, err = regexp.Compile(text)
		return err
	})
	flag.BoolVar(&s.targetsOnly, "targets", false, "run only the rows that a target needs")
	flag.BoolVar(&s.list, "list", false, "name the rows, and run none")
	flag.IntVar(&s.rounds, "rounds", 3, "how often to measure each row")
	flag.DurationVar(&s.duration, "duration", time.Second, "length of a round")
	flag.Uint64Var(&s.seed, "seed", 1, "chooses the descriptor values and their order")
	flag.StringVar(&s.chart, "chart", "", "draw the headline rows into this SVG `file`")
	flag.StringVar(&s.profiles, "profile", "", "save a CPU profile of each ext-limiter row in this `folder`")
	fixed := flag.String("fixed-reply", "", "be the fixed-reply server, `stock` or tuned, on the address that follows")
	flag.Parse()

	var err error
	if *fixed != "" {
		err = serveFixedReply(*fixed == "tuned", flag.Arg(0))
	} else {
		err = s.run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (s *settings) run() error {
	groups := s.selection()
	switch {
	case len(groups) == 0:
		return errors.New("no row is selected; -list names them")
	case s.rounds < 1 || s.duration <= 0:
		return errors.New("-rounds and -duration must be positive")
	case s.list:
		for _, r := range slices.Concat(groups...) {
			fmt.Println(r.label())
		}
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "ext-limiter-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if s.limiter == "" {
		s.limiter = filepath.Join(dir, "ext-limiter")
		if err := execute("go", "build", "-o", s.limiter, "./cmd/ext-limiter"); err != nil {
			return err
		}
	}
	if err := execute("taskset", "--all-tasks", "--cpu-list", "--pid", loadCore(), strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	runtime.GOMAXPROCS(1)

	table := table{out: os.Stdout}
	table.open(s)
	for _, g := range groups {
		results := s.compare(ctx, dir, g)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		table.add(results)
	}
	if s.chart != "" {
		err = os.WriteFile(s.chart, chart(table.results), 0o644)
	}
	return errors.Join(err, table.close())
}

// selection returns the rows that the flags ask for and give the programs for.
func (s *settings) selection() []group {
	var groups []group
	for _, all := range s.groups() {
		g := slices.DeleteFunc(slices.Clone(all), func(r row) bool {
			return r.server.missing || r.door == throughEnvoy && s.envoy == "" ||
				!s.rows.MatchString(r.label()) || s.targetsOnly && !all.needs(r)
		})
		if len(g) > 0 {
			groups = append(groups, g)
		}
	}
	return groups
}

// compare starts a server for each row of a group, and lets them take turns.
func (s *settings) compare(ctx context.Context, dir string, g group) []result {
	trials := make([]*trial, len(g))
	for i, r := range g {
		trials[i] = s.newTrial(ctx, dir, r)
		defer trials[i].stop()
	}
	steps := []func(*trial) error{(*trial).prepare}
	for range s.rounds {
		steps = append(steps, (*trial).round)
	}
	steps = append(steps, (*trial).conclude)

	results := make([]result, len(g))
	for _, step := range steps {
		for i, t := range trials {
			if results[i].err == nil {
				err := step(t)
				results[i].err = cmp.Or(context.Cause(t.ctx), err) // a server's last words say most
			}
		}
	}
	for i, t := range trials {
		results[i].row, results[i].figures = t.row, summarize(t.samples)
	}
	subtractEnvoyAlone(results)
	return results
}

func execute(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}
