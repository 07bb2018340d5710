package recipes

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const twoWindows = `
domain: shop
response: {headers: ietf, body: json}
authz: {descriptors: [[path]]}
descriptors:
  - {key: path, flow: [{name: burst, limit: 1, per: 1h}, {name: daily, limit: 9, per: 1d}]}
`

func TestResponseStylesThroughEnvoy(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, start func(site) string) {
		s := startSite(t, twoWindows)
		visitor := newClient(t, start(s), 2)
		refusal := wantIETFHeaders(visitor)
		wantHeader(t, refusal, "Content-Type", `application/problem\+json`)
		var problem struct {
			Status   int
			Violated []string `json:"violated-policies"`
		}
		if err := json.Unmarshal([]byte(refusal.Body), &problem); err != nil || problem.Status != 429 || !slices.Equal(problem.Violated, []string{"burst"}) {
			t.Errorf("the body is %q: %v", refusal.Body, err)
		}
		wantGRPCRefusal(visitor)

		s.limiter.SetRules(replace(t, twoWindows, "{headers: ietf, body: json}", "{headers: none}"))
		for _, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
			response := visitor.want(status, "/quiet")
			wantHeader(t, response, "RateLimit", "")
			wantHeader(t, response, "X-RateLimit-Limit", "")
		}
	}
	eachFilter(t, func(t *testing.T, filter string) {
		test(t, func(s site) string { return s.envoy(shipped(filter)).Addr })
	})
	t.Run("over HTTP", func(t *testing.T) {
		t.Parallel()
		test(t, site.envoyOverHTTP)
	})
}

func TestTheManualShowsWhatClientsGet(t *testing.T) {
	t.Parallel()
	manual := rig.ReadFile(t, rig.Path("docs/responses.md"))
	example := func(language string) string {
		_, rest, _ := strings.Cut(manual, "```"+language+"\n")
		block, _, _ := strings.Cut(rest, "```")
		return block
	}
	wantExample := func(language, got string) {
		t.Helper()
		waits := regexp.MustCompile(`(;t=|"retry_after":)\d+`)
		if waits.ReplaceAllString(got, "$1") != waits.ReplaceAllString(example(language), "$1") {
			t.Errorf("got\n%swant\n%s", got, example(language))
		}
	}
	rules := replace(t, example("yaml"), "domain: api", "domain: shop") + "authz: {descriptors: [[{key: api_key, value: k}]]}\n"
	s := startSite(t, rules)
	visitor := newClient(t, s.envoy(shipped("ext_authz")).Addr, 2)
	spendEarlierToday := func(hits uint64) {
		s.limiter.SetRules(replace(t, rules, "- {name: burst, limit: 50}", ""))
		rig.Dial(t, s.limiter).Spend(hits, "api_key=k")
		s.limiter.SetRules(rules)
	}

	spendEarlierToday(687)
	header := visitor.want(http.StatusOK, "/").Header
	wantExample("text", "RateLimit-Policy: "+header.Get("RateLimit-Policy")+"\nRateLimit: "+header.Get("RateLimit")+"\n")
	spendEarlierToday(312)
	wantExample("json", visitor.want(http.StatusTooManyRequests, "/").Body)
}

func TestIETFHeadersThroughNginx(t *testing.T) {
	t.Parallel()
	wantIETFHeaders(newClient(t, startSite(t, twoWindows).nginx(), 2))
}

func TestJSONKeepsItsOwnBodyAndLimits(t *testing.T) {
	t.Parallel()
	limiter := rig.StartLimiter(t, twoWindows)
	const call = `{"domain": "shop", "hitsAddend": 2, "descriptors": [{"entries": [{"key": "path", "value": "/"}]}]}`
	response, err := http.Post("http://"+limiter.HTTP+"/json", "application/json", strings.NewReader(call))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var answer struct {
		RawBody  []byte
		Statuses []struct{ CurrentLimit struct{ Name string } }
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	if err != nil || !json.Valid(answer.RawBody) || answer.Statuses[0].CurrentLimit.Name != "burst" {
		t.Errorf("got %+v: %v", answer, err)
	}
	headers := rig.Response{Status: response.StatusCode, Header: response.Header}
	wantHeader(t, headers, "Content-Type", "application/json")
	wantHeader(t, headers, "RateLimit", `"burst";r=0;.*`)
}

// wantIETFHeaders sends a request that is admitted and one that is not, and returns the refusal.
func wantIETFHeaders(visitor client) (response rig.Response) {
	for _, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
		response = visitor.want(status, "/")
		wantHeader(visitor.t, response, "RateLimit-Policy", `"burst";q=1;w=3600, "daily";q=9;w=86400`)
		wantHeader(visitor.t, response, "RateLimit", `"burst";r=0;t=\d+, "daily";r=8;t=\d+`)
		wantHeader(visitor.t, response, "X-RateLimit-Limit", "")
	}
	return response
}

// wantGRPCRefusal checks that the body's content type does not reach a gRPC client, which would not understand it.
func wantGRPCRefusal(visitor client) {
	response := visitor.get("/", "Content-Type: application/grpc")
	wantHeader(visitor.t, response, "Content-Type", "application/grpc")
	wantHeader(visitor.t, response, "Grpc-Status", "14")
}
