package cli

import (
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/xdstest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// The gRPC port is taken, so a start that gets as far as binding it reports that instead.
func TestABadURLIsReportedBeforeAPortIsBound(t *testing.T) {
	t.Parallel()
	l := rig.StartLimiter(t, hourly(1))
	for flag, remedy := range map[string]string{"--statsd": "dogstatsd", "--redis": "redis://"} {
		wantOneLine(t, refusedStart(t, l.Rules, "--grpc", l.GRPC, flag, "nonsense"), flag, remedy)
	}
}

func TestTheLogSaysWhetherRulesFromXDSAreInForce(t *testing.T) {
	t.Parallel()
	const kept = "the last good ones stay in force"
	server := xdstest.Start(t, nil)
	server.Stop()
	l := rig.StartLimiter(t, hourly(1), "--xds", server.Addr, "--xds-node", xdstest.Node, "--xds-wait", "1ms")
	l.AwaitLog("cannot get rules")
	if log := l.Log(); strings.Contains(log, kept) || !strings.Contains(log, "none from this source are in force") {
		t.Errorf("with no rules from the server, the log says:\n%s", log)
	}

	server.Restart()
	server.Push(xdstest.Parse(t, `{
		"type_url": "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig",
		"resources": [{"@type": "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig", "domain": "other"}]}`))
	server.Stop()
	l.AwaitLog(kept)
}
