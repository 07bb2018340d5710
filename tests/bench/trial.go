package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ext-limiter/ext-limiter/tests/load"
)

// trial is a row with its server running.
type trial struct {
	*settings
	row
	*host

	grpcPort, envoyPort string
	envoyPID            int
	pids                []int         // the server and its Redis
	redis               *redis.Client // nil without one
	ours                *limiter      // nil for a peer

	sent      int64   // calls so far, so that each run draws new keys
	decisions float64 // checked answers so far
	samples   []sample
}

// newTrial returns a trial that will keep its files in a new folder below dir.
func (s *settings) newTrial(ctx context.Context, dir string, r row) *trial {
	return &trial{settings: s, row: r, host: newHost(ctx, filepath.Join(dir, rand.Text()))}
}

// launch starts the row's server.
func (t *trial) launch() error {
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return err
	}
	t.grpcPort = freePort()
	return t.server.start(t)
}

// serve starts a process whose cost is the server's.
func (t *trial) serve(port string, env []string, program string, args ...string) error {
	pid, err := t.spawn(fmt.Sprint("0-", t.cores-1), port, env, program, args...)
	t.pids = append(t.pids, pid)
	return err
}

func (t *trial) stop() {
	if t.redis != nil {
		t.redis.Close()
	}
	t.host.stop()
}

// prepare brings a new server to the state that the row is about.
func (t *trial) prepare() (err error) {
	if err := t.launch(); err != nil {
		return err
	}
	if t.door == throughEnvoy {
		if err := t.startEnvoy(); err != nil {
			return err
		}
	}
	if t.refused {
		err = t.await(t.exhaust)
	} else if t.keys > 1 && !t.server.stateless && t.door != throughEnvoy {
		err = t.fill()
	}
	if err != nil {
		return err
	}
	o := t.traffic()
	o.Duration /= 5
	if _, err := t.drive(o); err != nil {
		return err
	}
	if t.ours != nil && t.redis != nil {
		t.ours.warm, err = t.ours.scrape()
	}
	return err
}

// exhaust spends a permit or reports a failure, and returns nil once calls are refused.
func (t *trial) exhaust() error {
	o := t.options()
	o.Requests = 1
	tickets := collectTickets(&o)
	r := load.Run(o)
	if t.kind.breaks && r.OK > 0 {
		if _, err := t.report(*tickets, 503); err != nil {
			return err
		}
	}
	return expect(r, true)
}

// fill brings every key to life.
func (t *trial) fill() error {
	width := t.descriptors
	if t.keys >= 1_000_000 {
		width = 16 // to be done in seconds
	}
	o := t.options()
	o.Requests, o.Duration = (t.keys+int64(width)-1)/int64(width), 5*time.Minute
	o.Body = t.bodies(rateLimitRequest(placeholder, width), func(n int64) int64 { return n % t.keys })
	_, err := t.drive(o)
	return err
}

func (t *trial) round() error {
	s, err := t.measure(t)
	t.samples = append(t.samples, s)
	return err
}

// conclude takes the figures that belong to all rounds together.
func (t *trial) conclude() (err error) {
	figures := sample{}
	t.samples = append(t.samples, figures)
	if figures[memory], err = peakResident(t.pids); err != nil || t.ours == nil {
		return err
	}
	err = t.await(func() error { return t.audit(figures) }) // quota reports come late
	if err != nil || t.profiles == "" {
		return err
	}
	return t.profile()
}

// options describes a round of rate limit calls for the row's keys.
func (t *trial) options() load.Options {
	return load.Options{
		Addr: address(t.grpcPort), Method: load.RLSMethod, PIDs: t.pids,
		Conns: t.conns, Streams: t.streams, Duration: t.duration, Requests: math.MaxInt32, Rate: t.perSecond,
		Body: t.bodies(rateLimitRequest(placeholder, t.descriptors), t.draw()),
	}
}

// drive applies load, and fails unless the answers are the row's.
func (t *trial) drive(o load.Options) (load.Result, error) {
	run := load.Run
	if o.Method == "" {
		run = load.RunHTTP
	}
	r := run(o)
	t.sent += r.Decisions()
	t.decisions += float64(r.Decisions())
	return r, expect(r, t.refused)
}

// expect fails unless every call was admitted, or else refused. A rule that
// refills lets a few through, so one call in a thousand may pass among refusals.
func expect(r load.Result, refused bool) error {
	switch {
	case r.Err != nil:
		return r.Err
	case r.Errors > 0:
		return fmt.Errorf("%d calls failed: %v", r.Errors, r.Failures)
	case r.Decisions() == 0, refused && r.OK > r.Decisions()/1000, !refused && r.OverLimit > 0:
		return fmt.Errorf("wrong answers: %d admitted and %d refused", r.OK, r.OverLimit)
	}
	return nil
}

// placeholder stands in a request wherever a descriptor's value goes.
const (
	placeholder = "################"
	valueLen    = len(placeholder)
)

// bodies returns requests made from template, with key(n) as the nth value of the run.
func (t *trial) bodies(template []byte, key func(n int64) int64) func(int64, []byte) []byte {
	var offsets []int
	for rest := template; bytes.Contains(rest, []byte(placeholder)); {
		_, rest, _ = bytes.Cut(rest, []byte(placeholder))
		offsets = append(offsets, len(template)-len(rest)-valueLen)
	}
	return func(call int64, buf []byte) []byte {
		start := len(buf)
		buf = append(buf, template...)
		for i, offset := range offsets {
			t.spell(buf[start+offset:], key(call*int64(len(offsets))+int64(i)))
		}
		return buf
	}
}

// draw picks among the row's keys at random, and never repeats an earlier run.
func (t *trial) draw() func(n int64) int64 {
	first := t.sent * int64(t.descriptors)
	return func(n int64) int64 {
		if t.keys == neverSeen {
			return first + n
		}
		return int64(scramble(^t.seed, first+n) % uint64(t.keys))
	}
}

// spell writes the value of a key. No two keys have the same.
func (s *settings) spell(value []byte, key int64) {
	var raw [valueLen / 2]byte
	binary.BigEndian.PutUint64(raw[:], scramble(s.seed, key))
	hex.Encode(value, raw[:])
}

// scramble is a one-to-one mapping of n that looks random, and differs by seed.
func scramble(seed uint64, n int64) uint64 {
	x := uint64(n)
	for range 3 {
		x = (x ^ x>>32 + seed) * 0x9e3779b97f4a7c15
	}
	return x ^ x>>32
}
