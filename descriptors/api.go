// Package descriptors reads rule files and turns requests into calls of the engine.
package descriptors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

var errNoLoader = errors.New("descriptors: this build has no loader")

// File is the text of one rule file.
type File struct {
	Name string
	Text []byte
}

// Load reads the rule file, or the folder of them, at path. The error lists every fault, one a line.
func Load(path string) (*Set, error) { return nil, errNoLoader }

// Parse builds a set from files.
func Parse(files ...File) (*Set, error) { return nil, errNoLoader }

// Set is a loaded set of rules.
type Set struct{}

// Rules returns the engine's view of the set.
func (s *Set) Rules() *engine.RuleSet { return nil }

// Domains returns the domains, in file order.
func (s *Set) Domains() []*Domain { return nil }

// Domain returns the domain of that name, or nil.
func (s *Set) Domain(name string) *Domain { return nil }

// Len returns the number of rules.
func (s *Set) Len() int { return 0 }

// Domain is the rules of one domain.
type Domain struct {
	Name      string
	Resources []*Resource // all that have rules: entries, named resources and system
}

// Resource is a place in the files that has rules.
type Resource struct {
	Name  string // an entry's path, such as "path=/api*,user"; a resource's name; or "system"
	At    Position
	Rules []Rule
	Key   engine.Key // the one subject, or zero where each distinct descriptor is its own
}

// Rule is a rule of the engine, and where it was written.
type Rule struct {
	*engine.Rule
	At Position
}

// String says what the rule does, such as "100 per minute".
func (r Rule) String() string { return r.Label }

// OverrideLabel is the Label of every rule that a descriptor brings along. No domain lists these.
const OverrideLabel = "override"

// Position is a place in a rule file.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Match is a request, ready for the engine. Reuse one to match without allocating.
type Match struct {
	Call    engine.Call // all but MaxWait, Patience and Followed
	Domain  *Domain     // nil if the set has no such domain
	Results []Result    // one for each descriptor, in order
}

// Result is what became of one descriptor.
type Result struct {
	Matched   bool           // it reached an entry, brought an override, or only describes the call
	Unlimited bool           // its entry says so, and has no flow rule or resource
	Metadata  map[string]any // its entry's, in the types of encoding/json; read only
	Detail    []byte         // its path with real values, if detailed_metric or value_to_metric asks for any
}

// Owns reports whether the descriptor is behind that index of Call.Entries.
// Several may own the entry of a named resource; none owns that of system.
func (r *Result) Owns(entry int) bool { return false }

// Match fills m with the call that req makes.
func (s *Set) Match(req *Request, m *Match) {}

// ParseDescriptor reads "k=v,k=v".
func ParseDescriptor(text string) ([]Entry, error) { return nil, errNoLoader }

// FormatDescriptor is the reverse of ParseDescriptor.
func FormatDescriptor(entries []Entry) string { return "" }

// Explanation says what a set makes of some descriptors, and why.
type Explanation struct{}

// String renders the explanation as lines of plain text.
func (e Explanation) String() string { return "" }

// Explain matches descriptors as Match does, and says why.
func (s *Set) Explain(domain string, descriptors [][]Entry) Explanation { return Explanation{} }

// Source is the rules in force, which follow their files.
type Source struct{}

// Status is how a Source has fared.
type Status struct {
	Tried    time.Time // the last attempt to load
	Err      error     // why that failed, or nil
	Loaded   time.Time // when the rules in force were loaded
	Reloads  uint64    // good ones, not counting the load at the start
	Failures uint64
}

// Open loads the rules at path.
func Open(path string, log *slog.Logger) (*Source, error) { return nil, errNoLoader }

// Current returns the rules in force.
func (s *Source) Current() *Set { return nil }

// Watch reloads whenever the files change, until ctx ends.
func (s *Source) Watch(ctx context.Context) {}

// Reload loads the files now. The log and Status say how it went.
func (s *Source) Reload() {}

// Status returns how the source has fared.
func (s *Source) Status() Status { return Status{} }

// Attributes is an HTTP request as Envoy reports it, with nothing normalised.
type Attributes struct {
	Path      string // with its query
	Method    string
	Host      string
	Peer      string // the connection's address, with or without a port
	Principal string

	Headers []Entry // names in lower case; a repeated one may be joined or apart
	Context []Entry // the route's context extensions
	Claims  []Entry // the JWT claims that Envoy verified; nested names joined by dots
}

// Mapping is the request that an authz block makes of an HTTP request. Reuse one to map without allocating.
type Mapping struct {
	Request Request

	Missing      []string // the sources that were missing and had no default, such as "header.x-user-id"
	NeverPresent []string // those of them that have now been missing often and present never; each is reported once
}

// Map fills m from the authz block of the domain of that name or, if name is empty, of the one
// whose hosts match. If there is no such domain, m.Request has Domain name and no descriptors,
// which Match reports as an unknown domain.
func (s *Set) Map(name string, a *Attributes, m *Mapping) {}
