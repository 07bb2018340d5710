package mirror

import (
	"errors"
	"fmt"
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
	dial    func() redis.UniversalClient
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
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.Protocol = -1, 1, true, 2
		addr.dial = func() redis.UniversalClient { return redis.NewClient(new(*o)) }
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
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.Protocol = -1, 1, true, 2
		addr.dial = func() redis.UniversalClient { return redis.NewFailoverClient(new(*o)) }
	case "cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return address{}, err
		}
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.Protocol, o.MaxRedirects = -1, 1, true, 2, -1
		addr.cluster = true
		addr.dial = func() redis.UniversalClient { return redis.NewClusterClient(new(*o)) }
	default:
		return address{}, fmt.Errorf("%q is no kind of Redis", topology)
	}
	return addr, nil
}
