package envoyapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// A LoggedRequest is a request as Envoy's JSON access log tells of it.
type LoggedRequest struct {
	descriptors.Attributes
	Domain   string // empty if the host is to choose it
	Start    time.Time
	Duration time.Duration
	Outcome  engine.Outcome
}

// ErrNoRequest is the error for a line that is not the end of an HTTP request,
// such as a periodic entry or one for a TCP connection.
var ErrNoRequest = errors.New("the line is not the end of an HTTP request")

// A jsonLogLine has the format in docs/simulate.md. Where Istio's default format
// has the same field, it has the same name.
type jsonLogLine struct {
	Type      logText `json:"access_log_type"`
	StartTime logText `json:"start_time"`
	Duration  logText `json:"duration"`

	Method       logText   `json:"method"`
	Authority    logText   `json:"authority"`
	Path         logText   `json:"path"`
	Peer         logText   `json:"downstream_remote_address"`
	ForwardedFor logText   `json:"x_forwarded_for"`
	UserAgent    logText   `json:"user_agent"`
	Principal    logText   `json:"principal"`
	Headers      logObject `json:"headers"`
	Context      logObject `json:"context"`
	Claims       logObject `json:"jwt"`

	Status       logText `json:"response_code"`
	Flags        logText `json:"response_flags"`
	Details      logText `json:"response_code_details"`
	GRPCStatus   logText `json:"grpc_status"`
	BytesSent    logText `json:"bytes_sent"`
	UpstreamHost logText `json:"upstream_host"`
	ServiceTime  logText `json:"upstream_service_time"`
}

// logText is a value of the log. Envoy writes a number with or without quotes,
// and an absent value as null or "-". That reads as empty.
type logText string

func (t *logText) UnmarshalJSON(value []byte) error {
	switch {
	case string(value) == "null" || string(value) == `"-"`:
		*t = ""
	case value[0] == '"':
		return json.Unmarshal(value, (*string)(t))
	default:
		*t = logText(value)
	}
	return nil
}

type logObject map[string]logText

// entries returns the members that have a value.
func (o logObject) entries() (entries []descriptors.Entry) {
	for key, value := range o {
		if value != "" {
			entries = append(entries, descriptors.Entry{Key: key, Value: string(value)})
		}
	}
	return entries
}

// ParseJSONLog reads one line of Envoy's JSON access log. It ignores fields that it does not know.
func ParseJSONLog(text []byte) (*LoggedRequest, error) {
	var line jsonLogLine
	if err := json.Unmarshal(text, &line); err != nil {
		return nil, err
	}
	start, isTime := descriptors.ParseTime(string(line.StartTime))
	if !isTime {
		return nil, fmt.Errorf("start_time is %.40q; have Envoy write %%START_TIME%%", line.StartTime)
	}
	isFinal := line.Type == "" || line.Type == "NotSet" || line.Type == "DownstreamEnd"
	if !isFinal || line.Method == "" {
		return nil, ErrNoRequest
	}
	duration, ok := milliseconds(cmp.Or(line.Duration, "0"))
	if !ok {
		return nil, fmt.Errorf("duration is %.40q; have Envoy write %%DURATION%%", line.Duration)
	}
	status, err := strconv.ParseUint(string(cmp.Or(line.Status, "0")), 10, 16)
	if err != nil {
		return nil, fmt.Errorf("response_code is %.40q; have Envoy write %%RESPONSE_CODE%%", line.Status)
	}
	return &LoggedRequest{
		Attributes: line.attributes(),
		Domain:     string(line.Context[domainKey]),
		Start:      start,
		Duration:   duration,
		Outcome:    line.outcome(int(status), duration),
	}, nil
}

func (l *jsonLogLine) attributes() descriptors.Attributes {
	headers := logObject{"x-forwarded-for": l.ForwardedFor, "user-agent": l.UserAgent}
	for name, value := range l.Headers {
		headers[strings.ToLower(name)] = value
	}
	return descriptors.Attributes{
		Path:      string(l.Path),
		Method:    string(l.Method),
		Host:      string(l.Authority),
		Peer:      string(l.Peer),
		Principal: string(l.Principal),
		Headers:   headers.entries(),
		Context:   l.Context.entries(),
		Claims:    l.Claims.entries(),
	}
}

func (l *jsonLogLine) outcome(status int, duration time.Duration) engine.Outcome {
	response := responseInfo{status: status, grpcStatus: string(l.GRPCStatus), details: string(l.Details), elapsed: duration}
	response.bodyBytes, _ = strconv.ParseUint(string(l.BytesSent), 10, 64) // absent reads as zero
	for name := range strings.SplitSeq(string(l.Flags), ",") {
		response.flags |= flagNamed(name)
	}

	serviceTime, timed := milliseconds(l.ServiceTime)
	// In a format without details, every status is taken for the upstream's.
	response.responded = timed || status != 0 && !response.endedByEnvoy()
	response.unsent = !response.responded && l.UpstreamHost == ""
	response.latency = duration
	if timed {
		response.latency = min(serviceTime, duration)
	}
	response.streaming = duration - response.latency
	return response.outcome()
}

func milliseconds(text logText) (_ time.Duration, ok bool) {
	ms, err := strconv.ParseUint(string(text), 10, 32)
	return time.Duration(ms) * time.Millisecond, err == nil
}

// flagNamed returns the response flag with that short name, or zero for one that no outcome depends on.
func flagNamed(name string) uint64 {
	switch name {
	case "UH":
		return noHealthyUpstream
	case "UT":
		return upstreamRequestTimeout
	case "LR":
		return localReset
	case "UR":
		return upstreamRemoteReset
	case "UF":
		return upstreamConnectionFailure
	case "UC":
		return upstreamConnectionTermination
	case "UO":
		return upstreamOverflow
	case "UPE":
		return upstreamProtocolError
	case "DF":
		return dnsResolutionFailure
	}
	return 0
}
