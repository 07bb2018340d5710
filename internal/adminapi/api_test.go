package adminapi

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestUsageShowsEveryRuleAndSpendsNothing(t *testing.T) {
	s := newService(t)
	s.call(4, "user=ann")
	s.call(2, "user=bob,limiter.origin=web")
	for range 2 {
		ann := s.usage("user=ann")
		equal(t, "rules", len(ann), 4)
		equal(t, "remaining", ann["hourly"].Remaining, 6)
		equal(t, "used of the resource", ann["all"].Used, 6)
		equal(t, "resource", ann["all"].Resource+"/"+ann["hourly"].Resource, "orders/")
		equal(t, "breaker", ann["errors"], RuleUsage{Rule: "errors", Kind: "error_count", Resource: "orders", State: "closed"})
	}
	equal(t, "used by one origin", s.usage("")["web"].Used, 2)
	equal(t, "a file's override", s.usage("user=vip")["hourly"].Limit, 20)
	equal(t, "rules of an entry with none", len(s.usage("health=x")), 0)
}

func TestUsageOfManyDescriptorsKeepsTheirOrder(t *testing.T) {
	s := newService(t)
	s.load("domain: shop\ndescriptors: [{key: user, flow: [{limit: 10, per: 1h}]}]")
	var asked []string
	for i := range 2*MaxDescriptors + 7 {
		asked = append(asked, fmt.Sprintf("user=%d+%s", i, strings.Repeat("x", i%600)))
		if i%100 == 0 {
			asked[i] += ",limiter.origin=web"
		}
		s.call(i%3, asked[i])
	}
	server := httptest.NewServer(s.handler)
	defer server.Close()
	usage, err := Client{Address: server.URL}.Usage(t.Context(), "shop", asked)
	if err != nil || len(usage.Descriptors) != len(asked) {
		t.Fatal(len(usage.Descriptors), err)
	}
	for i, d := range usage.Descriptors {
		if d.Descriptor != asked[i] || d.Rules[0].Used != int64(i%3) {
			t.Fatalf("item %d is %+v", i, d)
		}
	}
}

func TestTopGivesTheLedgersFigures(t *testing.T) {
	s := newService(t)
	s.call(3, "user=ann")
	s.call(10, "user=bob")
	s.call(30, "user=refused")
	s.call(5, "user="+strings.Repeat("long", 200))
	s.call(9, "user=forgiven")
	ask[ResetResponse](s, "POST", ResetPath, `{"domain": "shop", "descriptor": "user=forgiven"}`)
	var got []string
	for _, user := range ask[TopResponse](s, "GET", TopPath+"?domain=shop&rule=hourly&n=3", "").Top {
		got = append(got, fmt.Sprintf("%.13s %d/%d", user.Descriptor, user.Used, user.Limit))
	}
	equal(t, "top", strings.Join(got, "; "), "user=refused 10/10; user=bob 10/10; user=longlong 5/10")
}

func TestResetClearsOnlyWhatItNames(t *testing.T) {
	s := newService(t)
	s.call(4, "user=ann,limiter.origin=web")
	s.call(3, "user=bob")
	for _, step := range []struct{ body, want string }{
		{`"descriptor": "user=ann", "rule": "hourly"`, "[hourly]: ann 0 4, bob 3, orders 7 4"},
		{`"descriptor": "user=ann"`, "[hourly daily]: ann 0 0, bob 3, orders 7 4"},
		{`"descriptor": "user=ann", "rule": "all"`, "[all]: ann 0 0, bob 3, orders 0 4"},
		{`"resource": "orders"`, "[all errors web]: ann 0 0, bob 3, orders 0 0"},
	} {
		rules := ask[ResetResponse](s, "POST", ResetPath, `{"domain": "shop", `+step.body+"}").Rules
		ann, bob, orders := s.usage("user=ann"), s.usage("user=bob"), s.usage("")
		equal(t, step.body, fmt.Sprintf("%v: ann %d %d, bob %d, orders %d %d", rules,
			ann["hourly"].Used, ann["daily"].Used, bob["hourly"].Used, orders["all"].Used, orders["web"].Used), step.want)
	}
	equal(t, "saves", s.saves, 4)
	equal(t, "log lines", strings.Count(s.log.String(), `level=INFO msg="counts reset"`), 4)
}

func TestAnOverrideReplacesItsLikeWinsOverAFileAndEndsOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t)
		first := ask[Override](s, "POST", OverridesPath, `{"domain": "shop", "match": "user=vip,limiter.origin=a", "rule": "hourly", "limit": 1, "for": "1d"}`)
		second := ask[Override](s, "POST", OverridesPath, `{"domain": "shop", "match": "limiter.origin=a, user=vip", "rule": "hourly", "limit": 3, "for": "1m"}`)
		equal(t, "ID", second.ID, first.ID)
		time.Sleep(time.Second)
		forced := ask[Override](s, "POST", OverridesPath, `{"domain": "shop", "resource": "orders", "breaker": "closed", "for": "1h"}`)

		list := ask[OverridesResponse](s, "GET", OverridesPath, "").Overrides
		equal(t, "list", fmt.Sprint(len(list), list[0].ID, list[1].ID, list[2].Source, list[2].At), fmt.Sprint(3, forced.ID, first.ID, "file", "rules.yaml:19:5"))
		equal(t, "overridden", s.usage("")["errors"].Overridden, true)
		time.Sleep(58 * time.Second)
		equal(t, "admitted", s.call(30, "user=vip,limiter.origin=a"), 3)
		time.Sleep(time.Second)
		equal(t, "admitted afterwards", s.call(30, "user=vip,limiter.origin=a"), 17)
		equal(t, "status of ending it late", s.send("DELETE", OverridesPath+"/"+first.ID, "").Code, 404)
	})
}

func TestABlockShowsUntilItIsEndedAndItsValueStaysText(t *testing.T) {
	s := newService(t)
	const eve = `user="eve\n\x1b[2J\xff"`
	block := ask[Override](s, "POST", OverridesPath, fmt.Sprintf(`{"domain": "shop", "match": %q, "limit": 0, "for": "1h"}`, eve))
	equal(t, "admitted", s.call(1, eve), 0)
	equal(t, "blocked", ask[UsageResponse](s, "GET", UsagePath+"?domain=shop&descriptor=user=eve%0A%1b[2J%ff", "").Descriptors[0].Blocked, true)
	ask[Override](s, "DELETE", OverridesPath+"/"+block.ID, "")
	equal(t, "admitted afterwards", s.call(1, eve), 1)

	log := s.log.String()
	if strings.Count(log, "\n") != 2 || strings.Count(log, block.ID) != 2 || strings.Contains(log, "\x1b") || s.saves != 2 {
		t.Errorf("%d saves, and the log is %q", s.saves, log)
	}
}

func TestAnOverrideThatAReloadLeavesUnusedSaysSo(t *testing.T) {
	s := newService(t)
	ask[Override](s, "POST", OverridesPath, `{"domain": "shop", "match": "user=ann", "rule": "daily", "limit": 5, "for": "1h"}`)
	s.load(strings.Replace(shop, "daily", "dayly", 1))
	if unused := ask[OverridesResponse](s, "GET", OverridesPath+"?domain=shop&n=1", "").Overrides[0].Unused; !strings.Contains(unused, "dayly") {
		t.Errorf("got %q", unused)
	}
}

func TestTheLogHasADigestInPlaceOfACallersValue(t *testing.T) {
	s := newService(t)
	block := ask[Override](s, "POST", OverridesPath, `{"domain": "shop", "match": "user=hunter2", "limit": 0, "for": "1h"}`)
	ask[Override](s, "DELETE", OverridesPath+"/"+block.ID, "")
	ask[ResetResponse](s, "POST", ResetPath, `{"domain": "shop", "descriptor": "user=hunter2"}`)
	ask[ResetResponse](s, "POST", ResetPath, `{"domain": "shop", "resource": "orders"}`)

	log := s.log.String()
	equal(t, "values in the log", strings.Count(log, "hunter2"), 0)
	equal(t, "digests in the log", strings.Count(log, `of="user=sha256:f52fbd32b2b3"`), 3) // printf %s hunter2 | sha256sum
	equal(t, "resources in the log", strings.Count(log, `of="resource orders"`), 1)
}
