package simulate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ext-limiter/ext-limiter/envoyapi"
)

// Envoy logs a request when it ends, but rules meet it when it starts. So lines
// are held back, and replayed in the order of their starts.
const (
	// longestRequest is how much of the log is held back.
	longestRequest = 5 * time.Minute
	// maxHeldBytes bounds the memory of those lines, whatever the rate of requests.
	maxHeldBytes = 64 << 20
	// heldLineBytes is about what a held line takes beside its text.
	heldLineBytes = 256
)

// An accessLog is the input that Envoy's JSON access log is.
type accessLog struct {
	*replay
	held      queue[heldLine]
	heldBytes int
}

type heldLine struct {
	*envoyapi.LoggedRequest
	number, bytes int
}

func (l heldLine) Compare(other heldLine) int {
	return cmp.Or(l.Start.Compare(other.Start), cmp.Compare(l.number, other.number))
}

// isAccessLog tells the kind of an input from its first line.
func isAccessLog(line []byte) bool {
	var fields struct {
		StartTime json.RawMessage `json:"start_time"`
	}
	return json.NewDecoder(bytes.NewReader(line)).Decode(&fields) == nil && fields.StartTime != nil
}

func (a *accessLog) add(number int, line []byte) error {
	request, err := envoyapi.ParseJSONLog(line)
	switch {
	case errors.Is(err, envoyapi.ErrNoRequest):
		a.summary.skippedLines++
		return nil
	case err != nil:
		return err
	case request.Start.Year() < firstYear || request.Start.Year() > lastYear:
		return fmt.Errorf("start_time is not in the years %d to %d", firstYear, lastYear)
	}
	held := heldLine{LoggedRequest: request, number: number, bytes: len(line) + heldLineBytes}
	a.held.push(held)
	a.heldBytes += held.bytes

	settled := request.Start.Add(-longestRequest)
	for a.heldBytes > maxHeldBytes || len(a.held) > 0 && a.held[0].Start.Before(settled) {
		a.replayFirst()
	}
	return nil
}

func (a *accessLog) end() {
	for len(a.held) > 0 {
		a.replayFirst()
	}
}

// replayFirst decides the held request that started first.
func (a *accessLog) replayFirst() {
	line := a.held.pop()
	a.heldBytes -= line.bytes
	if line.Start.Before(a.now) {
		line.Start = a.now
		a.summary.lateLines++
	}

	c := &a.next.call
	a.rules.Map(line.Domain, &line.Attributes, &c.mapping)
	c.request = c.mapping.Request
	c.at = line.Start
	c.duration = line.Duration
	c.outcome = line.Outcome
	c.logLine = line.number
	for _, source := range c.mapping.Missing {
		a.summary.missingSources[source]++
	}
	a.decideNext()
}
