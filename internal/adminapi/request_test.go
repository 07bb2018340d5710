package adminapi

import (
	"encoding/json"
	"strings"
	"testing"
)

type badRequest struct {
	method, target, body string
	status               int
	says, nearest        string
}

func badRequests() []badRequest {
	get := func(target string, status int, says, nearest string) badRequest {
		return badRequest{"GET", "/api/v1/" + target, "", status, says, nearest}
	}
	reset := func(fields string, status int, says, nearest string) badRequest {
		return badRequest{"POST", ResetPath, `{"domain": "shop", ` + fields + "}", status, says, nearest}
	}
	override := func(fields, says, nearest string) badRequest {
		return badRequest{"POST", OverridesPath, `{"domain": "shop", "for": "1h", ` + fields + "}", 400, says, nearest}
	}
	return []badRequest{
		get("usage?domain=shpo&descriptor=user=ann", 400, "unknown domain", "shop"),
		get("usage?domain=shop&descriptr=user=ann", 400, "unknown parameter", "descriptor"),
		get("usage?domain=shop&domain=shop&descriptor=user=ann", 400, "only once", ""),
		get("usage?domain=shop&descriptor=user=a;b", 400, "percent-encode", ""),
		get("usage?domain=shop&descriptor=ann", 400, "not a descriptor", ""),
		get("usage?domain=shop&descriptor=user=ann&descriptor=usre=ann", 404, `did you mean the key "user"`, ""),
		get("usage?domain=shop&descriptor=user=ann"+strings.Repeat(",a=b", 64), 400, "too_many_entries", ""),
		get("usage?domain=shop"+strings.Repeat("&descriptor=user=ann", 1001), 400, "at most 1000", ""),
		get("usage?domain=shop&resource=order", 400, "unknown resource", "orders"),
		get("usage?domain=shop", 400, "either a descriptor or a resource", ""),
		get("top?domain=shop&rule=hourlx", 400, "unknown rule", "hourly"),
		get("top?domain=shop&n=0", 400, "from 1 to 500", ""),
		get("overrides?domain=Shop", 400, "unknown domain", "shop"),
		get("override", 404, "unknown path", OverridesPath),
		get("reset", 405, "only POST", ""),
		{"DELETE", OverridesPath + "/abc", "", 404, "no override", ""},

		{"POST", ResetPath, "domain=shop", 400, "not a JSON object", ""},
		{"POST", ResetPath + "?rule=daily", `{"domain": "shop", "descriptor": "user=ann"}`, 400, "unknown parameter", ""},
		reset(`"descriptor": "user=ann"} {`, 400, "not a JSON object", ""),
		reset(`"descriptor": "user=ann", "rules": "daily"`, 400, "unknown field", "rule"),
		reset(`"descriptor": "user=ann", "rule": "dailu"`, 400, "unknown rule", "daily"),
		reset(`"descriptor": "user=ann", "resource": "orders"`, 400, "either a descriptor or a resource", ""),
		reset(`"descriptor": "path=/"`, 400, `give the resource "orders"`, ""),
		reset(`"descriptor": "health=x"`, 400, "nothing to reset", ""),
		reset(`"descriptor": "users=ann"`, 404, "matches no entry", ""),
		reset("\"descriptor\": \"user=\xff\"", 400, "not UTF-8", ""),
		reset(`"descriptor": "user=`+strings.Repeat("x", maxBodyBytes)+`"`, 413, "longer than", ""),

		override(`"match": "user=ann"`, "either a limit or a breaker", ""),
		override(`"match": "user=ann", "limit": null`, "either a limit or a breaker", ""),
		override(`"match": "user=ann", "limit": 0, "breaker": "open"`, "either a limit or a breaker", ""),
		override(`"limit": 0`, "no match or resource", ""),
		override(`"match": "user=ann", "limit": 5`, "needs a rule", ""),
		override(`"match": "user=ann", "limit": -1, "rule": "daily"`, "whole number from 0", ""),
		override(`"match": "user=ann", "limit": 1.5`, "limit is a JSON number 1.5; write a whole number", ""),
		override(`"match": "user=ann", "limit": 5, "rule": "errors"`, "is a breaker", ""),
		override(`"match": "usre=ann", "limit": 0`, "no entry has the key", "user"),
		override(`"match": "path=/", "limit": 5, "rule": "daily"`, "no descriptor with this match meets", ""),
		override(`"resource": "orders", "breaker": "close"`, "unknown state", "closed"),
		override(`"match": "user=ann", "limit": 0, "for": "soon"`, "such as 90m", ""),
		override(`"match": "user=ann", "limit": 0, "for": "-1h"`, "such as 90m", ""),
		override(`"match": "user=ann", "limit": 0, "for": "367d"`, "to 366d", ""),
		override(`"match": "user=ann", "limit": 0, "for": 60`, "text in quotes", ""),
		override(`"match": "user=ann", "limit": 0, "reason": "a\u001b[2J"`, "one line", ""),
		override(`"match": "user=`+strings.Repeat("x", maxMatchBytes)+`", "limit": 0`, "longer than 1024", ""),
	}
}

// wantNoChange is for a service in which Ann has made one call.
func (s *service) wantNoChange(after string) {
	s.t.Helper()
	ann := s.usage("user=ann")
	if ann["daily"].Used != 1 || ann["all"].Used != 1 || len(s.Changes.Overrides()) > 0 || s.saves > 0 || s.log.Len() > 0 {
		s.t.Fatalf("something has changed after %.200q", after)
	}
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	s := newService(t)
	s.call(1, "user=ann")
	for _, bad := range badRequests() {
		response := s.send(bad.method, bad.target, bad.body)
		var got Problem
		err := json.Unmarshal(response.Body.Bytes(), &got)
		isProblem := err == nil && response.Header().Get("Content-Type") == "application/problem+json" && got.Status == response.Code
		if !isProblem || got.Status != bad.status || !strings.Contains(got.Detail, bad.says) || got.Nearest != bad.nearest {
			t.Errorf("%.80s %.120s: got %d %.300s", bad.target, bad.body, response.Code, response.Body)
		}
		s.wantNoChange(bad.target + " " + bad.body)
	}
}

func FuzzRequests(f *testing.F) {
	for i, route := range routes() {
		for _, bad := range badRequests() {
			path, query, _ := strings.Cut(bad.target, "?")
			if bad.method == route.method && path == route.path && len(query)+len(bad.body) < 500 {
				f.Add(uint8(i), query, bad.body)
			}
		}
		f.Add(uint8(i), "domain=shop&descriptor=user=ann", "")
		f.Add(uint8(i), "", `{"domain": "shop", "descriptor": "user=ann"}`)
		f.Add(uint8(i), "", `{"domain": "shop", "match": "user=\"a,\\x1b\"", "limit": 0, "for": "1d1h"}`)
	}
	f.Fuzz(func(t *testing.T, which uint8, query, body string) {
		s := newService(t)
		s.call(1, "user=ann")
		route := routes()[int(which)%len(routes())]
		response := s.send(route.method, route.path+"?"+query, body)
		if response.Code >= 500 || !json.Valid(response.Body.Bytes()) {
			t.Fatalf("got %d %s", response.Code, response.Body)
		}
		if route.method == "GET" || response.Code >= 400 {
			s.wantNoChange(query + " " + body)
		}
		for _, o := range s.Changes.Overrides() {
			if err := s.Rules.Current().CheckOverride(ruleOverride(o)); err != nil {
				t.Fatalf("%+v was stored: %v", o, err)
			}
		}
	})
}
