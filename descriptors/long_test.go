package descriptors

import (
	"fmt"
	"strings"
	"testing"
)

// A long document is decoded in parts, which must not show.

const manyEntries = 2500

// longList has the entries user=u0, user=u1 and so on, one a line.
func longList(format string) string {
	return strings.TrimPrefix(generate(manyEntries, "{key: user, value: u%d, "+format+"}"), "domain: d\ndescriptors:\n")
}

func TestEveryEntryOfALongDocumentLoads(t *testing.T) {
	t.Parallel()
	limited := longList("flow: [{limit: 1}]")
	for name, c := range map[string]struct {
		text, last string
		rules      int
	}{
		"domain last":        {"descriptors:\n" + limited + "domain: d", "user=u2499", manyEntries},
		"aliases":            {"domain: d\nsystem: {flow: &f [{limit: 1}]}\ndescriptors:\n" + longList("flow: *f"), "user=u2499", manyEntries + 1},
		"alias of an entry":  {"domain: d\ndescriptors:\n" + limited + "  - &e {key: a, flow: [{limit: 1}]}\n" + strings.ReplaceAll(limited, "user", "ip") + "  - {<<: *e, key: b}", "b=x", 2*manyEntries + 2},
		"resource afterward": {"domain: d\ndescriptors:\n" + longList("resource: r") + "resources: {r: {flow: [{limit: 1}]}}", "user=u2499", 1},
	} {
		t.Run(name, func(t *testing.T) {
			set, err := parse(c.text)
			if err != nil {
				t.Fatal(err)
			}
			if set.Len() != c.rules {
				t.Errorf("it has %d rules, want %d", set.Len(), c.rules)
			}
			newLimiter(t, set).send(c.last, "+-")
		})
	}
}

func TestProblemsFarIntoALongDocumentHaveTheirLines(t *testing.T) {
	t.Parallel()
	_, err := parse("domain: d\ndescriptors:\n" + longList("resource: r") + "  - {key: user, value: u0}\n  -\n  - {kye: a}\nresources: {r: }")
	want := `r.yaml:2503:5: entry "user=u0" is already at r.yaml:3:5; merge the two
r.yaml:2504:4: descriptors has an empty item; fill it in or remove it
r.yaml:2505:6: unknown key "kye" in a descriptors entry; did you mean key?`
	if fmt.Sprint(err) != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func TestRulesShareOnlyEqualControls(t *testing.T) {
	t.Parallel()
	set := load(t, `descriptors:
  - {key: a, flow: [{limit: 5, per: 1m}]}
  - {key: b, flow: [{limit: 5, per: 1m}]}
  - {key: c, flow: [{limit: 5, per: 1m, borrow: 0s}]}`)
	rules := allRules(set)
	if rules[0].Control != rules[1].Control || rules[1].Control == rules[2].Control {
		t.Errorf("the controls are at %p, %p and %p", rules[0].Control, rules[1].Control, rules[2].Control)
	}
}
