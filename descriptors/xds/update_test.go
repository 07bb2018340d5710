package xds

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/anypb"
)

func TestConversion(t *testing.T) {
	shadow := func(entry string) string { return `{"shadow_mode": true, ` + entry[1:] }
	const parent = `{"key": "user", "descriptors": [{"key": "ip", "rate_limit": {"unit": "DAY", "requests_per_unit": 2}}]}`
	for name, c := range map[string]struct{ entries, want string }{
		"a limit":            {limit(5, "WEEK"), "d user: 5 per week"},
		"a limit of zero":    {limit(0, "SECOND"), "d user: 0 per second"},
		"unlimited":          {`{"key": "user", "rate_limit": {"unlimited": true}}`, ""},
		"a shadow":           {shadow(limit(5, "HOUR")), "d user: 5 per hour, shadow"},
		"a limit, and below": {limit(5, "HOUR") + "," + parent, "d user: 5 per hour; d user,ip: 2 per day"},
		"below, and a limit": {parent + "," + limit(5, "HOUR"), "d user: 5 per hour; d user,ip: 2 per day"},
		"repeats below":      {parent + "," + parent, "d user,ip: 2 per day"},
		"one unit twice":     {limit(9, "HOUR") + "," + limit(5, "HOUR"), "d user: 5 per hour"},
		"two units":          {limit(9, "MONTH") + "," + limit(5, "MINUTE"), "d user: 5 per minute; d user: 9 per month"},

		"a shadow parent beside a limit": {shadow(parent) + "," + limit(5, "HOUR"), "d user: 5 per hour; d user,ip: 2 per day"},
		"a shadow beside a limit":        {shadow(limit(1, "HOUR")) + "," + limit(5, "HOUR"), "d user: 5 per hour; d user: 1 per hour, shadow"},
		"unlimited beside a limit":       {`{"key": "user", "rate_limit": {"unlimited": true}},` + limit(5, "HOUR"), "d user: 5 per hour"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUpdater()
			if err := u.update(set(t, "d", c.entries).GetResources()); err != nil {
				t.Fatal(err)
			}
			wantRules(t, u.live, c.want)
		})
	}
}

func TestFaultsNameTheirPlace(t *testing.T) {
	deep := strings.Repeat(`{"key": "k", "descriptors": [`, maxDepth) + `{"key": "k"}` + strings.Repeat("]}", maxDepth)
	for entries, want := range map[string]string{
		`{"key": "a", "descriptors": [{"key": "b"}, {}]}`:                   "xds:d:descriptors[0][1]: key is empty",
		`{"key": "a", "rate_limit": {"requests_per_unit": 1}}`:              "xds:d:descriptors[0]: rate_limit has no unit",
		`{"key": "a", "rate_limit": {"unit": 99}}`:                          `unknown unit "99"`,
		`{"key": "a", "rate_limit": {"unit": "DAY", "replaces": [{}]}}`:     `"" is not a name`,
		limit(1, "DAY") + `, {"key": "user", "rate_limit": {"unit": 99}}`:   "xds:d:descriptors[1]",
		`{"key": "a", "rate_limit": {"unit": "SECOND", "unlimited": true}}`: "unit cannot go with unlimited",
		deep: "nested more than 256 deep",
	} {
		wantError(t, newUpdater().update(set(t, "d", entries).GetResources()), want)
	}
}

func TestAFaultStaysInItsDomain(t *testing.T) {
	u := newUpdater()
	if err := u.update(set(t, "a", limit(1, "DAY"), "b", limit(1, "DAY"), "gone", limit(1, "DAY")).GetResources()); err != nil {
		t.Fatal(err)
	}
	err := u.update(set(t, "a", "{}", "b", limit(2, "DAY"), "new", limit(3, "DAY"), "bad", "{}").GetResources())
	wantError(t, err, "xds:a:")
	wantError(t, err, "xds:bad:")
	wantRules(t, u.live, "a user: 1 per day; b user: 2 per day; new user: 3 per day")
}

func TestAnUnreadableResourceRemovesNoDomain(t *testing.T) {
	for _, nonsense := range []*anypb.Any{{TypeUrl: TypeURL, Value: []byte{0xff}}, {TypeUrl: TypeURL}, {TypeUrl: "other"}} {
		u := newUpdater()
		wantError(t, u.update([]*anypb.Any{nonsense}), "resource 0")
		if u.inForce != nil {
			t.Error("nonsense counts as the first set")
		}
		if err := u.update(set(t, "a", limit(1, "DAY"), "b", limit(1, "DAY")).GetResources()); err != nil {
			t.Fatal(err)
		}
		wantError(t, u.update(append(set(t, "b", limit(2, "DAY")).GetResources(), nonsense)), "resource 1")
		wantRules(t, u.live, "a user: 1 per day; b user: 2 per day")
	}
}

func TestAnEmptySetIsValid(t *testing.T) {
	u := newUpdater()
	for _, pairs := range [][]string{nil, {"a", limit(1, "DAY")}, nil} {
		if err := u.update(set(t, pairs...).GetResources()); err != nil || u.inForce == nil || u.live.Current().Len() != len(pairs)/2 {
			t.Errorf("after %q: %v, with the rules %q", pairs, err, describe(u.live))
		}
	}
}

func TestTheSameDomainsInAnotherOrderAreNotLoadedAgain(t *testing.T) {
	u := newUpdater()
	_ = u.update(set(t, "a", limit(1, "DAY"), "b", limit(2, "DAY")).GetResources())
	before := u.live.Current()
	_ = u.update(set(t, "b", limit(2, "DAY"), "a", limit(1, "DAY")).GetResources())
	if before.Len() != 2 || u.live.Current() != before {
		t.Errorf("the %d rules were loaded again", before.Len())
	}
}

func TestFilesAddToTheServersDomains(t *testing.T) {
	const file = `
domain: d
descriptors:
  - {key: user, flow: [{concurrency: 3}]}
  - {key: path, flow: [{limit: 4}]}
---
domain: d
descriptors:
  - {key: user, descriptors: [{key: ip, flow: [{limit: 7}]}]}
`
	u := newUpdater()
	if err := u.update(set(t, "d", limit(5, "HOUR")).GetResources()); err != nil {
		t.Fatal(err)
	}
	if err := applyFile(u.live, file); err != nil {
		t.Fatal(err)
	}
	wantRules(t, u.live, "d user: 5 per hour; d user: 3 in flight; d user,ip: 7 per 1s; d path: 4 per 1s")

	err := applyFile(u.live, "domain: d\ndescriptors: [{key: user, rate_limit: {unit: day}}]")
	wantError(t, err, "r.yaml:2:27: this entry already has rate_limit at xds:d:descriptors[0]")
}

func FuzzUpdate(f *testing.F) {
	for _, entries := range []string{
		limit(9, "HOUR") + "," + limit(5, "MONTH"),
		`{"key": "a", "value": "b*", "quota_mode": true, "metadata": {"x": [1]}, "descriptors": [` + limit(1, "DAY") + `]}`,
		`{"key": "a", "shadow_mode": true, "rate_limit": {"unlimited": true, "name": "n", "replaces": [{"name": "m"}]}}`,
	} {
		f.Add(set(f, "d", entries).GetResources()[0].GetValue())
	}
	good := set(f, "a good domain", limit(1, "DAY")).GetResources()[0]
	f.Fuzz(func(t *testing.T, message []byte) {
		u := newUpdater()
		resources := []*anypb.Any{good, {TypeUrl: TypeURL, Value: message}}
		err := u.update(resources)
		if len(u.wanted) == 2 && !strings.Contains(describe(u.live), "a good domain user: 1 per day") {
			t.Errorf("the other domain is not in force: %v", err)
		}
		if err == nil && len(differing(u.inForce, u.wanted)) > 0 {
			t.Error("a domain is not in force, and no error says so")
		}
	})
}
