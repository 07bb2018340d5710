package mirror

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

const urlForms = "write redis://HOST:PORT, redis+sentinel://HOST:PORT?master_name=NAME or redis+cluster://HOST:PORT, " +
	"with rediss for TLS, and percent-encode the password"

// address is where Redis is, and how to get a client for it.
type address struct {
	name    string // with no secret in it
	cluster bool
	dial    func(context.Context) (redis.UniversalClient, error)
}

func parseURL(text string) (address, error) {
	addr, err := parseAddress(text)
	if err == nil {
		return addr, nil
	}
	// A parser quotes what it stumbles on, and that may be part of a password.
	if strings.Contains(text, "@") || strings.Contains(text, "password") {
		return address{}, errors.New("the Redis URL is malformed: " + urlForms)
	}
	return address{}, fmt.Errorf("the Redis URL is malformed (%w): %s", err, urlForms)
}

// parseAddress turns off every retry of go-redis, because an op that is sent
// twice may be applied twice. For a Cluster that includes redirects.
func parseAddress(text string) (address, error) {
	u, err := url.Parse(text)
	if err != nil {
		return address{}, err
	}
	if u.Host == "" || u.Fragment != "" {
		return address{}, errors.New("it has no host, or a fragment")
	}
	addr := address{name: u.Scheme + "://" + u.Host}
	scheme, topology, _ := strings.Cut(u.Scheme, "+")
	u.Scheme = scheme

	switch topology {
	case "":
		o, err := redis.ParseURL(u.String())
		if err != nil {
			return address{}, err
		}
		addr.dial = func(context.Context) (redis.UniversalClient, error) { return redis.NewClient(noRetries(*o)), nil }
	case "sentinel":
		o, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return address{}, err
		}
		if o.MasterName == "" {
			return address{}, errors.New("it has no master_name")
		}
		if o.Password == "" {
			o.Username, o.Password = o.SentinelUsername, o.SentinelPassword
		}
		addr.dial = func(ctx context.Context) (redis.UniversalClient, error) { return dialPrimary(ctx, o) }
	case "cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return address{}, err
		}
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.Protocol, o.MaxRedirects = -1, 1, true, 2, -1
		addr.cluster = true
		addr.dial = func(context.Context) (redis.UniversalClient, error) { return redis.NewClusterClient(new(*o)), nil }
	default:
		return address{}, fmt.Errorf("%q is no kind of Redis", topology)
	}
	return addr, nil
}

func noRetries(o redis.Options) *redis.Options {
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.Protocol = -1, 1, true, 2
	return &o
}

// dialPrimary goes by the first sentinel that answers. go-redis's failover
// client waits for them all, so one frozen sentinel would be a lasting outage.
func dialPrimary(ctx context.Context, o *redis.FailoverOptions) (_ redis.UniversalClient, err error) {
	answers := make(chan *redis.StringSliceCmd, len(o.SentinelAddrs))
	for _, addr := range o.SentinelAddrs {
		go func() {
			sentinel := redis.NewSentinelClient(noRetries(redis.Options{
				Addr: addr, Username: o.SentinelUsername, Password: o.SentinelPassword, TLSConfig: o.TLSConfig,
			}))
			defer sentinel.Close()
			answers <- sentinel.GetMasterAddrByName(ctx, o.MasterName)
		}()
	}
	for range o.SentinelAddrs {
		var primary []string
		if primary, err = (<-answers).Result(); len(primary) == 2 {
			return redis.NewClient(noRetries(redis.Options{
				Addr: net.JoinHostPort(primary[0], primary[1]), Username: o.Username, Password: o.Password, DB: o.DB, TLSConfig: o.TLSConfig,
			})), nil
		}
	}
	return nil, fmt.Errorf("no sentinel names a primary for %q: %w", o.MasterName, err)
}
