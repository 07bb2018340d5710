package descriptors

import (
	"bytes"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// rewritten returns normal as a string: a part of original if it can, which saves a copy.
func rewritten(original string, normal []byte) string {
	if n := len(normal); n <= len(original) && original[:n] == string(normal) {
		return original[:n]
	}
	return string(normal)
}

// appendNormalPath appends the one spelling of a request's path to b, which must
// be empty: no query, dot segments or repeated slashes, and escapes only where a
// path needs them, in upper case. An escaped slash stays one.
func appendNormalPath(b []byte, target string) []byte {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	if target == "" || target == "*" { // CONNECT and OPTIONS
		return append(b, target...)
	}
	b = append(b, '/')
	for {
		end := strings.IndexAny(target, `/\`) // browsers and many servers read one as the other
		last := end < 0
		if last {
			end = len(target)
		}
		start := len(b)
		switch b = appendNormalSegment(b, target[:end]); string(b[start:]) {
		case "", ".":
			b = b[:start]
		case "..":
			b = b[:max(bytes.LastIndexByte(b[:start-1], '/'), 0)+1]
		default:
			if !last {
				b = append(b, '/')
			}
		}
		if last {
			return b
		}
		target = target[end+1:]
	}
}

func appendNormalSegment(b []byte, segment string) []byte {
	const hex = "0123456789ABCDEF"
	for i := 0; i < len(segment); i++ {
		c := segment[i]
		if c == '%' && i+2 < len(segment) && isHex(segment[i+1]) && isHex(segment[i+2]) {
			n, _ := strconv.ParseUint(segment[i+1:i+3], 16, 8)
			c, i = byte(n), i+2
		}
		if isAlphanumeric(c) || strings.IndexByte("-._~!$&'()*+,;=:@", c) >= 0 {
			b = append(b, c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return b
}

func isHex(c byte) bool          { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f' }
func isAlphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

// queryValue returns the first value of a query parameter, unescaped.
func queryValue(target, name string) (string, bool) {
	target, _, _ = strings.Cut(target, "#")
	_, query, _ := strings.Cut(target, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(parameter, "="); unescape(key) == name {
			return unescape(value), true
		}
	}
	return "", false
}

// unescape leaves text with a broken escape as it is, so that it is still limited.
func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

func normalHost(host string) string {
	return strings.ToLower(strings.TrimRight(withoutPort(host), "."))
}

func withoutPort(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		return host[:colon]
	}
	return host
}

// remoteAddress returns the address that is hops proxies away from the peer,
// and the text it was read from. Only the right end of X-Forwarded-For can be
// believed. If that is too short or garbled, the peer stands in, as in Envoy.
func remoteAddress(a *Attributes, hops int) (string, netip.Addr) {
	peer, _ := parseAddress(a.Peer)
	if hops == 0 {
		return a.Peer, peer
	}
	rest, _ := joined(a.Headers, "x-forwarded-for")
	for rightmost := true; rest != ""; rightmost = false {
		comma := strings.LastIndexByte(rest, ',')
		text := strings.TrimSpace(rest[comma+1:])
		rest = rest[:max(comma, 0)]
		addr, ok := parseAddress(text)
		if rightmost && ok && addr == peer { // with use_remote_address, Envoy has added the peer itself
			continue
		}
		if hops--; hops == 0 {
			if ok {
				return text, addr
			}
			break
		}
	}
	return a.Peer, peer
}
