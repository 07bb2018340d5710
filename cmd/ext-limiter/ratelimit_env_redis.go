package main

import (
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// defaultRedisSocket is where envoyproxy/ratelimit looks for Redis without REDIS_URL: at a twemproxy beside it.
const defaultRedisSocket = "/var/run/nutcracker/ratelimit.sock"

// redisURL returns the value of --redis. Its messages never quote REDIS_URL, which may hold a password.
func redisURL(e *ratelimitEnv) string {
	where := strings.TrimSpace(e.text("REDIS_URL", ""))
	if where == "" {
		if _, err := os.Stat(filepath.Dir(defaultRedisSocket)); err != nil {
			e.note(slog.LevelWarn, "REDIS_URL is not set, so this replica counts alone, and each replica admits the whole limit")
			return ""
		}
		where = defaultRedisSocket
	}

	var u url.URL
	var problem string
	switch e.choice("REDIS_TYPE", "single", "cluster", "sentinel") {
	case "single":
		u, problem = singleRedis(e, where)
	case "cluster":
		u, problem = redisNodes(e, "+cluster", splitList(where), url.Values{})
		u.User = redisUser(e, "REDIS_AUTH")
	case "sentinel":
		u, problem = sentinelRedis(e, where)
	}
	if problem != "" {
		e.refuse("REDIS_URL", problem)
		return ""
	}
	return u.String()
}

func singleRedis(e *ratelimitEnv, where string) (u url.URL, problem string) {
	// The default type is unix, but without a path that never worked.
	isSocket := e.choice("REDIS_SOCKET_TYPE", "", "unix", "tcp", "tcp4", "tcp6") == "unix" || strings.HasPrefix(where, "/")
	switch {
	case strings.Contains(where, "://"):
		parsed, err := url.Parse(where)
		if err != nil {
			return u, "it is not a URL; write HOST:PORT, and put the password in REDIS_AUTH"
		}
		u = *parsed
		if e.isOn("REDIS_TLS") {
			u.Scheme = "rediss"
		}
	case !isSocket:
		if strings.Contains(where, ",") {
			return u, "it lists several servers; set REDIS_TYPE to CLUSTER or SENTINEL"
		}
		u, problem = redisNodes(e, "", []string{where}, url.Values{})
	case e.isOn("REDIS_TLS"):
		return u, "TLS over a Unix socket is not supported; remove REDIS_TLS, or use TCP"
	case !strings.HasPrefix(where, "/"):
		return u, "REDIS_SOCKET_TYPE is unix, so it must be an absolute path"
	default:
		u = url.URL{Scheme: "unix", Path: where}
	}
	if user := redisUser(e, "REDIS_AUTH"); user != nil {
		u.User = user
	}
	return u, problem
}

func sentinelRedis(e *ratelimitEnv, where string) (u url.URL, problem string) {
	masterName, sentinels, _ := strings.Cut(where, ",")
	query := url.Values{"master_name": {strings.TrimSpace(masterName)}}
	if user := redisUser(e, "REDIS_AUTH"); user != nil {
		password, _ := user.Password()
		query.Set("username", user.Username())
		query.Set("password", password)
	}
	u, problem = redisNodes(e, "+sentinel", splitList(sentinels), query)
	if problem != "" {
		return u, "for SENTINEL, write the master's name and then the sentinels: NAME,HOST:PORT,HOST:PORT"
	}
	u.User = redisUser(e, "REDIS_SENTINEL_AUTH")
	return u, ""
}

// redisNodes returns the URL of servers that are reached over TCP.
func redisNodes(e *ratelimitEnv, kind string, nodes []string, query url.Values) (u url.URL, problem string) {
	isMalformed := func(node string) bool {
		_, _, err := net.SplitHostPort(node)
		return err != nil || strings.ContainsAny(node, "@/")
	}
	if len(nodes) == 0 || slices.ContainsFunc(nodes, isMalformed) {
		return u, "write HOST:PORT for each server, and put the password in REDIS_AUTH"
	}
	query["addr"] = nodes[1:]
	u = url.URL{Scheme: "redis" + kind, Host: nodes[0], RawQuery: query.Encode()}
	if e.isOn("REDIS_TLS") {
		u.Scheme = "rediss" + kind
	}
	return u, ""
}

// redisUser reads PASSWORD or USER:PASSWORD. It returns nil if the variable is empty.
func redisUser(e *ratelimitEnv, name string) *url.Userinfo {
	secret := e.text(name, "")
	if secret == "" {
		return nil
	}
	if user, password, found := strings.Cut(secret, ":"); found {
		return url.UserPassword(user, password)
	}
	return url.UserPassword("", secret)
}
