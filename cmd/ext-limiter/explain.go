package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/files"
)

type explainCmd struct {
	Rules  string   `required:"" placeholder:"PATH" help:"A rule file, or a folder of them."`
	JSON   bool     `env:"-" help:"Print JSON."`
	Expect []string `env:"-" sep:"none" placeholder:"RULE" help:"Exit with 1 unless the rule with this name or label applies. You can repeat this flag."`

	HTTP httpRequestFlags `embed:"" group:"An HTTP request, instead of descriptors"`

	Domain      string   `arg:"" optional:"" help:"The request's domain. With --url, the default is the domain whose authz.hosts match."`
	Descriptors []string `arg:"" optional:"" name:"descriptor" help:"A descriptor, as key=value,key=value."`
}

type httpRequestFlags struct {
	URL           string   `env:"-" placeholder:"URL" help:"The request's URL or path. The rules' authz block turns the request into descriptors."`
	Method        string   `env:"-" short:"X" placeholder:"METHOD" help:"The method. The default is GET."`
	Header        []string `env:"-" short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header. You can repeat this flag."`
	RemoteAddress string   `env:"-" placeholder:"ADDRESS" help:"The IP address that the connection comes from."`
	Principal     string   `env:"-" placeholder:"NAME" help:"The identity in the client's certificate."`
	Claim         []string `env:"-" sep:"none" placeholder:"NAME=VALUE" help:"A verified JWT claim. You can repeat this flag."`
	Context       []string `env:"-" sep:"none" placeholder:"NAME=VALUE" help:"A context extension of the route. You can repeat this flag."`
}

func (*explainCmd) Help() string {
	return `For each descriptor, prints the entry that it matches, with the rules and overrides that apply. If none matches, prints where matching stopped and the most similar entries.

Examples:

	ext-limiter explain --rules rules/ shop user=alice path=/checkout,method=POST
	ext-limiter explain --rules rules/ shop 'tags="a,b"'
	ext-limiter explain --rules rules/ --url https://shop.example.com/login -X POST -H 'x-user: alice' --expect logins`
}

// Validate is called by the parser, so that its errors are usage errors.
func (c *explainCmd) Validate() error {
	switch {
	case c.HTTP.URL != "" && len(c.Descriptors) > 0:
		return errors.New("--url cannot go with descriptors; remove one of them")
	case c.HTTP.URL == "" && c.HTTP.describesRequest():
		return errors.New("the flags of an HTTP request need --url")
	case c.HTTP.URL == "" && len(c.Descriptors) == 0:
		return errors.New("expected a domain and a descriptor, or --url")
	}
	return nil
}

func (c *explainCmd) Run() error {
	set, err := files.Load(c.Rules)
	if err != nil {
		return err
	}
	explanation, err := c.explain(set)
	if err != nil {
		return err
	}
	if err := c.print(explanation); err != nil {
		return err
	}
	var unmet []error
	for _, rule := range c.Expect {
		unmet = append(unmet, expectRule(set, explanation, rule))
	}
	return errors.Join(unmet...)
}

func (c *explainCmd) explain(set *descriptors.Set) (*descriptors.Explanation, error) {
	if c.HTTP.URL != "" {
		request, err := c.HTTP.attributes()
		if err != nil {
			return nil, err
		}
		routeDomain, _ := descriptors.FirstValue(request.Context, "domain")
		return set.ExplainHTTP(time.Now(), cmp.Or(c.Domain, routeDomain), request), nil
	}
	var asked [][]descriptors.Entry
	for _, text := range c.Descriptors {
		entries, err := descriptors.ParseDescriptor(text)
		if err != nil {
			return nil, err
		}
		asked = append(asked, entries)
	}
	return set.Explain(time.Now(), c.Domain, asked), nil
}

func (c *explainCmd) print(explanation *descriptors.Explanation) error {
	if !c.JSON {
		_, err := fmt.Print(explanation)
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(explanation)
}

// expectRule returns an error unless the rule is enforced on the request.
func expectRule(set *descriptors.Set, explanation *descriptors.Explanation, rule string) error {
	unmet := explanation.Expect(rule)
	if unmet == nil {
		return nil
	}
	if domain := set.Domain(explanation.Domain); domain != nil && !descriptors.IsBuiltInLabel(rule) {
		if _, err := domain.FindRules(rule); err != nil {
			return fmt.Errorf("%w: %w", unmet, err)
		}
	}
	return unmet
}

func (f *httpRequestFlags) describesRequest() bool {
	return cmp.Or(f.Method, f.RemoteAddress, f.Principal) != "" || len(f.Header)+len(f.Claim)+len(f.Context) > 0
}

func (f *httpRequestFlags) attributes() (*descriptors.Attributes, error) {
	target, err := url.ParseRequestURI(f.URL)
	if err != nil || target.Opaque != "" {
		return nil, errors.New("--url is not a URL; write https://host/path, or only /path")
	}
	headers, badHeader := cutPairs("--header", f.Header, ":")
	claims, badClaim := cutPairs("--claim", f.Claim, "=")
	context, badContext := cutPairs("--context", f.Context, "=")
	for i := range headers {
		headers[i].Key = strings.ToLower(headers[i].Key)
	}
	host, _ := descriptors.FirstValue(headers, "host")
	return &descriptors.Attributes{
		Path:      target.RequestURI(),
		Method:    cmp.Or(f.Method, "GET"),
		Host:      cmp.Or(host, target.Host),
		Peer:      f.RemoteAddress,
		Principal: f.Principal,
		Headers:   headers,
		Claims:    claims,
		Context:   context,
	}, errors.Join(badHeader, badClaim, badContext)
}

// cutPairs reads the values of a flag that are each a name, a separator and a value.
func cutPairs(flag string, texts []string, separator string) ([]descriptors.Entry, error) {
	var pairs []descriptors.Entry
	for _, text := range texts {
		name, value, found := strings.Cut(text, separator)
		if !found || name == "" {
			return nil, fmt.Errorf("%s is %q; write NAME%sVALUE", flag, text, separator)
		}
		pairs = append(pairs, descriptors.Entry{Key: name, Value: strings.TrimSpace(value)})
	}
	return pairs, nil
}
