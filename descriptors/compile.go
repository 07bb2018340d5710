package descriptors

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/suggest"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
	"github.com/ext-limiter/ext-limiter/engine"
)

// compiler gathers documents into domains, and then into a set. It takes invalid
// documents too, so that it can report its own problems in the same run.
type compiler struct {
	grammar  model.Grammar
	problems *problem.List
	throttle *throttle.Throttle

	set       *Set
	domains   []*domainCompiler
	byName    map[string]*domainCompiler
	overrides []Override // of all domains
}

// domainCompiler is a domain that more documents may still add to.
type domainCompiler struct {
	*compiler
	domain *Domain

	patterns   map[patternID]*node
	defined    []*Resource // in file order
	references []reference // to resources

	responseAt Position

	firstAuthz Position
	listsHosts bool // some authz block has the key hosts
	hosts      []reference
}

// reference is a use of a name that can be checked only when all documents are in.
type reference struct {
	name string
	at   Position
}

func newCompiler(problems *problem.List, throttle *throttle.Throttle) *compiler {
	return &compiler{grammar: model.NewGrammar(), problems: problems, throttle: throttle, set: newSet(), byName: map[string]*domainCompiler{}}
}

func (c *compiler) add(document *model.Document) {
	d := c.domainNamed(document.Domain.Value)
	d.domain.at = cmp.Or(d.domain.at, document.Domain.At)
	d.addEntries(&d.domain.root, appendField(nil, d.domain.Name), document.Descriptors.Value)
	for i := range document.Resources.Value {
		d.addResource(&document.Resources.Value[i])
	}
	if document.System.Present() {
		d.addSystem(&document.System)
	}
	for i := range document.Overrides.Value {
		d.addOverride(&document.Overrides.Value[i])
	}
	if document.Response.Present() {
		d.addResponse(&document.Response)
	}
	if document.Authz.Present() {
		d.addAuthz(&document.Authz)
	}
}

func (c *compiler) domainNamed(name string) *domainCompiler {
	if d := c.byName[name]; d != nil {
		return d
	}
	d := &domainCompiler{compiler: c, domain: newDomain(name), patterns: map[patternID]*node{}}
	c.domains = append(c.domains, d)
	if name != "" { // documents that lack a domain are checked one by one
		c.byName[name] = d
	}
	return d
}

func (d *domainCompiler) addSystem(written *model.Field[model.Resource]) {
	system := &d.domain.system
	system.Name = systemName
	system.At = written.At
	system.Rules = append(system.Rules, d.rules(written.Value.Flow, written.Value.Degrade)...)
}

func (d *domainCompiler) addResource(written *model.NamedResource) {
	rules := d.rules(written.Rules.Value.Flow, written.Rules.Value.Degrade)
	resource := d.resourceNamed(written.Name.Value)
	if !resource.At.IsZero() {
		d.problems.Add(written.Name.At, "resource %s is already defined at %s; keep its rules in one place", problem.Quote(resource.Name), resource.At)
		return
	}
	resource.At = written.Name.At
	resource.Rules = rules
	d.defined = append(d.defined, resource)
}

// resourceNamed returns a resource whose At is zero until it is defined.
func (d *domainCompiler) resourceNamed(name string) *Resource {
	if d.domain.named[name] == nil {
		d.domain.named[name] = &Resource{Name: name}
	}
	return d.domain.named[name]
}

// refer returns the resource that a field names, or nil if it names none. Some document must define it.
func (d *domainCompiler) refer(name model.Field[string]) *Resource {
	if name.Value == "" {
		return nil
	}
	d.references = append(d.references, reference{name.Value, name.At})
	return d.resourceNamed(name.Value)
}

func (d *domainCompiler) checkReferences() {
	const maxSuggestions = 20 // each reads every name
	maps.DeleteFunc(d.domain.named, func(_ string, r *Resource) bool { return r.At.IsZero() })
	undefined := slices.DeleteFunc(d.references, func(r reference) bool { return d.domain.named[r.name] != nil })
	for i, ref := range undefined {
		fix := "define it under resources"
		if i < maxSuggestions {
			if meant, found := suggest.Closest(ref.name, maps.Keys(d.domain.named)); found {
				fix = "did you mean " + problem.Quote(meant) + "?"
			}
		}
		d.problems.Add(ref.at, "unknown resource %s; %s", problem.Quote(ref.name), fix)
	}
}

func (c *compiler) finish() (*Set, error) {
	c.assignHosts()
	for _, d := range c.domains {
		d.checkReferences()
	}
	if err := c.problems.Err(); err != nil {
		return nil, err
	}
	if len(c.domains) == 0 {
		return nil, ErrNoDomain
	}
	for _, d := range c.domains {
		d.finishDomain()
	}
	c.finishOverrides() // they name rules by labels, which only a finished domain has
	if err := c.problems.Err(); err != nil {
		return nil, err
	}
	if err := c.set.rules.Link(); err != nil {
		return nil, err
	}
	return c.set, nil
}

// In the engine a named resource keeps its name, which relate refers to. The
// others start with a control character, which no name may have. Keys in Redis
// are derived from these names, so they must never change.
const (
	entryResourcePrefix  = "\x01"
	systemResourceName   = "\x02system"
	suppliedResourceName = "\x02override"
	blockResourceName    = "\x02block"
)

// finishDomain labels the domain's rules, readies its tree for matching, and adds both to the set.
func (d *domainCompiler) finishDomain() {
	domain := d.domain
	domain.number = len(d.set.domains)
	d.set.domains = append(d.set.domains, domain)
	d.set.byName[domain.Name] = domain
	domain.Resources = d.resourcesWithRules()
	assignLabels(domain.Resources, d.throttle)

	domain.root.buildIndexes()
	for n := range throttle.Each(d.throttle, domain.entries) {
		n.buildIndexes()
		if len(n.Rules) > 0 {
			d.register(entryResourcePrefix+n.Name, &n.Resource)
		}
	}
	for _, resource := range d.defined { // even one without rules, since another may relate to its count
		d.register(resource.Name, resource)
		resource.Key = resource.engine.Key()
	}
	if system := &domain.system; len(system.Rules) > 0 {
		d.register(systemResourceName, system)
		system.Key = system.engine.Key()
	}
}

func (d *domainCompiler) resourcesWithRules() []*Resource {
	all := make([]*Resource, 0, len(d.domain.entries)+len(d.defined)+1)
	for _, n := range d.domain.entries {
		all = append(all, &n.Resource)
	}
	all = append(all, d.defined...)
	all = append(all, &d.domain.system)
	return slices.DeleteFunc(all, func(r *Resource) bool { return len(r.Rules) == 0 })
}

// register adds a resource to the engine's rule set under that name.
func (d *domainCompiler) register(name string, resource *Resource) {
	rules := make([]*engine.Rule, len(resource.Rules))
	for i, rule := range resource.Rules {
		rules[i] = rule.Rule
	}
	d.set.size += len(rules)
	resource.engine = d.set.rules.Add(d.domain.Name, name, rules)
}
