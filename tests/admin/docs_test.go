package admin

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// shell runs a line as a user would type it, against a replica.
func shell(t testing.TB, l *rig.Limiter, line string) (output string, code int) {
	t.Helper()
	line = strings.NewReplacer("ext-limiter ", `"$BINARY" `, "localhost:6070", l.Admin, "localhost:8080", l.HTTP).Replace(line)
	cmd := exec.Command("sh", "-c", line)
	cmd.Env = append(os.Environ(), "BINARY="+rig.Binary(), "EXT_LIMITER_ADMIN="+l.Admin)
	p := proctest.Start(t, cmd)
	code = p.Wait()
	return p.Log(), code
}

// withoutTimes leaves out what depends on the clock, and the widths of columns, which follow from that.
func withoutTimes(text string) string {
	times := regexp.MustCompile(`\d{4}-[\d-]+T[\d:.]+Z|\b(\d+h)?(\d+m)?\d+s\b|"reset_seconds":\d+`)
	return strings.Join(strings.Fields(times.ReplaceAllString(text, "TIME")), " ")
}

func TestTheManualsExamplesPrintWhatItShows(t *testing.T) {
	t.Parallel()
	manual := rig.ReadFile(t, rig.Path("docs/admin.md"))
	all := func(pattern string) [][]string {
		found := regexp.MustCompile(pattern).FindAllStringSubmatch(manual, -1)
		if len(found) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		return found
	}
	l := rig.StartLimiter(t, all("(?s)```yaml\n(.*?)```")[0][1])
	rig.Dial(t, l).Spend(60, "user=alice")
	rig.Dial(t, l).Spend(7, "user=bob")

	for _, example := range all("(?m)^\\$ (.*)\n((?:[^$`].*\n)*)") {
		if output, code := shell(t, l, example[1]); code != 0 || withoutTimes(output) != withoutTimes(example[2]) {
			t.Errorf("%s: exit code %d:\n%s", example[1], code, output)
		}
	}
	for _, example := range all("\\| `(ext-limiter .*)` \\|") {
		if output, code := shell(t, l, example[1]); code != 0 {
			t.Errorf("%s: exit code %d:\n%s", example[1], code, output)
		}
	}
}

func TestTheCurlExamplesWorkOnTheExampleRules(t *testing.T) {
	t.Parallel()
	l := rig.Serve(t, rig.Path("envoy/rules"))
	for page, want := range map[string]string{
		"check.md":       `(?s)HTTP/1.1 200 OK.*X-Ratelimit-Remaining: 99`,
		"status-page.md": `(?s)matches tenant .*matches path=/checkout`,
	} {
		example := regexp.MustCompile("(?s)```sh\n(curl .*?)```").FindStringSubmatch(rig.ReadFile(t, rig.Path("docs", page)))
		if example == nil {
			t.Fatalf("%s has no curl example", page)
		}
		output, code := shell(t, l, example[1])
		if code != 0 || !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("%s: exit code %d, want %q:\n%s", page, code, want, output)
		}
	}
}

func TestUsageReadsAListAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	l := rig.StartLimiter(t, rules)
	rig.Dial(t, l).Spend(3, "tenant=ann")
	for list, want := range map[string]string{
		"\ufefftenant=ann\r\n\r\ntenant=bob": "tenant=ann quota 5 3 2 TIME tenant=bob quota 5 0 5",
		"tenant=ann\n\nbob\n":                `line 3: "bob" is not a descriptor`,
		"tenant=ann\ntenat=bob\n":            "matches no entry: tenat=bob",
		"":                                   "give a descriptor",
	} {
		path := filepath.Join(t.TempDir(), "list")
		rig.WriteFile(t, path, list)
		output, code := shell(t, l, "ext-limiter usage shop < "+path)
		if !strings.Contains(withoutTimes(output), want) || (code == 0) != strings.Contains(want, "quota") {
			t.Errorf("%q: exit code %d: %s", list, code, output)
		}
	}
}
