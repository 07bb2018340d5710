package descriptors

import (
	"hash/maphash"
	"sync"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/engine"
)

// Set is the rules of all domains, ready for matching.
type Set struct {
	rules   *engine.RuleSet
	domains []*Domain
	byName  map[string]*Domain
	byHost  map[string]*Domain // "*.example.com" is kept as ".example.com", and "*" as anyHost
	size    int
	sources *sourceTable

	supplied *suppliedCache
	block    *Resource

	fileOverrides, liveOverrides overrideTable
	overrides                    [][]*overrideIndex // by the number of the domain; the winning source first
}

const anyHost = ""

func newSet() *Set {
	return &Set{
		rules:    engine.NewRuleSetWithGlobalKeys(),
		byName:   map[string]*Domain{},
		byHost:   map[string]*Domain{},
		sources:  new(sourceTable),
		supplied: &suppliedCache{seed: maphash.MakeSeed()},
		block:    newBlock(),
	}
}

// Rules returns the engine's view of the set.
func (s *Set) Rules() *engine.RuleSet { return s.rules }

// Domains returns the domains, in file order.
func (s *Set) Domains() []*Domain { return s.domains }

// Domain returns the domain of that name, or nil.
func (s *Set) Domain(name string) *Domain { return s.byName[name] }

// Len returns the number of rules.
func (s *Set) Len() int { return s.size }

// Domain is the rules of one domain.
type Domain struct {
	Name      string
	Resources []*Resource // all that have rules: entries, named resources and system
	Response  Response

	number  int      // its index in the set's domains
	at      Position // where it is first named
	root    node
	entries []*node         // all below root, in file order
	keys    map[string]bool // that entries have
	named   map[string]*Resource
	system  Resource
	authz   [][]*source // one list for each descriptor

	// These are built when first needed, which in most sets is never.
	resourcesByRule func() map[string][]*Resource
	nodesByRule     func() map[string][]*node
}

// systemName is what people call the resource that every request enters.
const systemName = "system"

func newDomain(name string) *Domain {
	d := &Domain{Name: name, root: node{extras: new(extras)}, keys: map[string]bool{}, named: map[string]*Resource{}}
	d.resourcesByRule = sync.OnceValue(d.indexByRule)
	d.nodesByRule = sync.OnceValue(d.indexNodesByRule)
	return d
}

// isEmpty reports whether the domain has no entries, resources or system rules.
func (d *Domain) isEmpty() bool {
	return len(d.entries) == 0 && len(d.named) == 0 && len(d.system.Rules) == 0
}

// Resource is a place in the files that has rules.
type Resource struct {
	Name  string // an entry's path, such as "path=/api*,user"; a resource's name; or "system"
	At    Position
	Rules []Rule
	Key   engine.Key // of its one count, or zero if each distinct descriptor has its own

	engine *engine.Resource // nil for an entry that has no rules
}

// Rule is a rule of the engine, and where it was written.
type Rule struct {
	*engine.Rule
	At Position

	isRateLimit bool
	unit        Unit // of a flow rule whose per names one
}

// Position is where something was written: a File, a Line and a Column.
type Position = problem.Position
