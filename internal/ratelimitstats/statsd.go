package ratelimitstats

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// sendTimeout bounds the connection and the writes of one flush, and so the delay of a stop.
	sendTimeout = time.Second
	// maxPacket fits an Ethernet frame.
	maxPacket = 1432
)

// Statsd is a statsd server, and how to write to it.
type Statsd struct {
	network, addr string
	nameSuffix    string // tags, as plain statsd has them
	lineSuffix    string // tags, as DogStatsD has them
}

// ParseStatsd reads tcp://HOST:PORT, udp://HOST:PORT or dogstatsd://HOST:PORT. A query, such as ?env=prod, gives tags.
func ParseStatsd(text string) (Statsd, error) {
	u, err := url.Parse(text)
	if err != nil || u.Port() == "" || !slices.Contains([]string{"tcp", "udp", "dogstatsd"}, u.Scheme) {
		return Statsd{}, errors.New("write tcp://HOST:PORT, udp://HOST:PORT or dogstatsd://HOST:PORT")
	}
	server := Statsd{network: u.Scheme, addr: u.Host}
	tags := u.Query()
	var dogTags []string
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		server.nameSuffix += ".__" + name + "=" + strings.NewReplacer(".", "_", ":", "_", "|", "_").Replace(tags.Get(name))
		dogTags = append(dogTags, name+":"+tags.Get(name))
	}
	if u.Scheme == "dogstatsd" {
		server = Statsd{network: "udp", addr: u.Host}
		if len(dogTags) > 0 {
			server.lineSuffix = "|#" + strings.Join(dogTags, ",")
		}
	}
	return server, nil
}

// format returns one line, with the tags.
func (s Statsd) format(name, value string) string {
	return name + s.nameSuffix + ":" + value + s.lineSuffix + "\n"
}

// SendTo sends the new counts and response times at each interval.
// stop sends once more, and returns when that is done.
func (s *Stats) SendTo(server Statsd, interval time.Duration, log *slog.Logger) (stop func()) {
	sender := &sender{server: server, stats: s, log: log, sent: map[string]uint64{}}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		ticks := time.Tick(interval)
		for {
			select {
			case <-ticks:
				sender.flush()
			case <-stopping:
				sender.flush()
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

type sender struct {
	server Statsd
	stats  *Stats
	log    *slog.Logger

	sent      map[string]uint64            // by name: the total that the server has been told
	sentTimes [len(responseTimes{})]uint64 // the same for each response time
	failing   bool
}

func (s *sender) flush() {
	err := s.send()
	switch {
	case err != nil && !s.failing:
		s.log.Warn("cannot send to statsd; counts are kept until it answers. If there is none, set USE_STATSD=false or remove --statsd",
			"server", s.server.addr, "error", err)
	case err == nil && s.failing:
		s.log.Info("sending to statsd again", "server", s.server.addr)
	}
	s.failing = err != nil
}

func (s *sender) send() error {
	deadline := time.Now().Add(sendTimeout)
	conn, err := (&net.Dialer{Deadline: deadline}).Dial(s.server.network, s.server.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	for _, packet := range packetsOf(append(s.counterLines(), s.timeLines()...)) {
		if _, err := conn.Write(packet.text); err != nil {
			return err
		}
		for _, line := range packet.lines {
			line.markSent()
		}
	}
	return nil
}

// A line is one figure for the server.
type line struct {
	text     string
	markSent func()
}

// counterLines returns a line for each counter that has grown since it was last sent.
func (s *sender) counterLines() (lines []line) {
	totals := map[string]uint64{}
	for _, c := range s.stats.counters() {
		totals[c.statsd] += c.value
	}
	maps.DeleteFunc(s.sent, func(name string, sent uint64) bool { return totals[name] < sent }) // these started afresh
	for name, total := range totals {
		if total > s.sent[name] {
			lines = append(lines, line{
				text:     s.server.format(name, fmt.Sprintf("%d|c", total-s.sent[name])),
				markSent: func() { s.sent[name] = total },
			})
		}
	}
	return lines
}

// A packet is as many whole lines as fit.
type packet struct {
	text  []byte
	lines []line
}

func packetsOf(lines []line) (packets []*packet) {
	var last *packet
	for _, line := range lines {
		if last == nil || len(last.text)+len(line.text) > maxPacket {
			last = new(packet)
			packets = append(packets, last)
		}
		last.text = append(last.text, line.text...)
		last.lines = append(last.lines, line)
	}
	return packets
}
