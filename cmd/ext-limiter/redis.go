package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"

	"github.com/redis/go-redis/v9/logging"

	"github.com/ext-limiter/ext-limiter/engine/mirror"
)

// redisFlags are the flags of serve that say where Redis is.
type redisFlags struct {
	URL    string `name:"redis" placeholder:"URL" help:"Share counts with other replicas through this Redis. The scheme is redis, redis+sentinel, redis+cluster or unix. For TLS, write rediss for redis. If the URL has a password, prefer the variable."`
	Prefix string `name:"redis-prefix" default:"ext-limiter" help:"The prefix of every Redis key. Replicas with the same prefix share their limits."`

	Password string `name:"redis-password" placeholder:"TEXT" help:"The password for the URL, with no need to escape it. Prefer the variable, since ps shows flags."`

	TLSCA   string `name:"redis-tls-ca" placeholder:"FILE" help:"Trust these CAs, in PEM, instead of the system's. The three TLS files are read again when they change."`
	TLSCert string `name:"redis-tls-cert" placeholder:"FILE" help:"A client certificate chain for Redis, in PEM."`
	TLSKey  string `name:"redis-tls-key" placeholder:"FILE" help:"The private key of that certificate, in PEM."`

	TLSAnyName bool `name:"redis-tls-any-name" help:"Do not check the host name in Redis's certificate. Its CA is still checked."`
}

// Validate is called by kong.
func (f *redisFlags) Validate() error {
	switch {
	case (f.TLSCert == "") != (f.TLSKey == ""):
		return errors.New("give both --redis-tls-cert and --redis-tls-key, or neither")
	case f.URL == "" && (f.TLSCA != "" || f.TLSCert != ""):
		return errors.New("the --redis-tls-* flags need --redis")
	}
	return nil
}

// urlWithPassword leaves a malformed URL as it is, for the store to report.
func (f *redisFlags) urlWithPassword() string {
	parsed, err := url.Parse(f.URL)
	if err != nil || f.Password == "" {
		return f.URL
	}
	parsed.User = url.UserPassword(parsed.User.Username(), f.Password)
	return parsed.String()
}

// open returns a store that is not yet connected, or nil without --redis.
func (f *redisFlags) open(log *slog.Logger) (*mirror.Store, error) {
	if f.URL == "" {
		return nil, nil
	}
	logging.Disable() // go-redis would print every failed dial, and the engine logs an outage once
	store, err := mirror.OpenTLS(f.urlWithPassword(), f.Prefix, mirror.TLSFiles{CA: f.TLSCA, Cert: f.TLSCert, Key: f.TLSKey, AnyName: f.TLSAnyName}, log)
	if err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	return store, nil
}
