package simulate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/envoyapi"
)

// The engine counts nanoseconds since 1970, which run out in 2262.
const firstYear, lastYear = 1971, 2200

const lineForm = `{"at": "2027-01-02T10:00:00.302Z", "request": {...}, "latency_ms": 20, "failed": false, "status": 200}`

// call is one line of input.
type call struct {
	at       time.Time
	request  descriptors.Request
	duration time.Duration // from the end of its wait until its outcome
	outcome  engine.Outcome

	// For a line of an access log:
	logLine int
	mapping descriptors.Mapping // behind request
}

// A callList is the input that has a call on each line, in time order.
type callList struct{ *replay }

func (l callList) add(_ int, line []byte) error {
	if err := l.next.call.parse(line, l.now); err != nil {
		return err
	}
	l.decideNext()
	return nil
}

func (callList) end() {}

// A number may be in quotes.
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(bytes.Trim(text, `"`), (*float64)(n)) != nil {
		return json.Unmarshal(text, (*float64)(n)) // for an error that names the field and what it holds
	}
	return nil
}

// parse fills c from a line, whose time must not be before now.
func (c *call) parse(line []byte, now time.Time) error {
	var in struct {
		At        string          `json:"at"`
		Request   json.RawMessage `json:"request"`
		LatencyMS number          `json:"latency_ms"`
		Failed    bool            `json:"failed"`
		Status    number          `json:"status"`
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			err = fmt.Errorf("%s cannot be a %s", wrong.Field, wrong.Value)
		}
		return fmt.Errorf("%w; a line is of Envoy's access log, with start_time, or looks like %s", err, lineForm)
	}

	at, isTime := descriptors.ParseTime(in.At)
	latency := math.Round(float64(in.LatencyMS) * float64(time.Millisecond))
	status := int(in.Status)
	switch {
	case decoder.InputOffset() < int64(len(line)):
		return errors.New("text follows the call; write one call a line")
	case !isTime:
		return fmt.Errorf(`at is %.40q; write a time such as "2027-01-02T10:00:00.302Z"`, in.At)
	case at.Year() < firstYear || at.Year() > lastYear:
		return fmt.Errorf("at is %s; write a time in the years %d to %d", in.At, firstYear, lastYear)
	case at.Before(now):
		return fmt.Errorf("at is %s, %v before the line above; sort the lines by time", in.At, now.Sub(at))
	case latency < 0 || latency > float64(engine.MaxDuration):
		return fmt.Errorf("latency_ms is %v; write a time from 0 to ten years", in.LatencyMS)
	case in.Status != 0 && (status < 100 || status > 599 || number(status) != in.Status):
		return fmt.Errorf("status is %v; write an HTTP status from 100 to 599", in.Status)
	case in.Request == nil:
		return fmt.Errorf("there is no request; a line looks like %s", lineForm)
	}
	if err := envoyapi.ParseJSON(in.Request, &c.request); err != nil {
		return fmt.Errorf("request: %w", err)
	}
	c.at = at
	c.duration = time.Duration(latency)
	c.outcome = engine.Outcome{Latency: c.duration, Status: status, Failed: in.Failed}
	return nil
}
