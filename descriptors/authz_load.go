package descriptors

import (
	"cmp"
	"slices"
	"strings"
)

func (d *draft) addAuthz(block given[authzText]) {
	text := &block.Value
	if d.hasHosts = d.hasHosts || text.Hosts.present(); d.anyHost.Line == 0 {
		d.anyHost = d.position(block.At)
	}
	for _, host := range text.Hosts.Value {
		name := strings.TrimSpace(host.Value)
		bare := strings.TrimPrefix(name, "*.")
		if name != "*" && (strings.ContainsAny(bare, "*/, ") || bare == "" || bare[0] == '.' || withoutPort(bare) != bare) {
			d.fault(host.At, "%s is not a host; write example.com, *.example.com or *, with no scheme or port", quote(name))
			continue
		}
		d.hosts = append(d.hosts, mention{strings.TrimPrefix(normalHost(name), "*"), d.position(host.At)})
	}
	for _, descriptor := range text.Descriptors.Value {
		if descriptor.Value != nil && len(descriptor.Value) == 0 {
			d.fault(descriptor.At, "a descriptor has no sources; list some, such as [path]")
		}
		var sources []*source
		for _, item := range descriptor.Value {
			sources = append(sources, d.source(&item.Value, text.TrustedHops.Value))
		}
		d.authz = append(d.authz, sources)
	}
}

func (d *draft) source(text *sourceText, trustedHops int64) *source {
	s := &source{key: cmp.Or(d.name(text.Key), text.From.Value)}
	if text.Value.present() {
		s.kind, s.fallback, s.hasFallback = fixed, text.Value.Value, true
		return s
	}
	s.fallback, s.hasFallback = text.Default.Value, text.Default.present()
	s.spelling, s.hops = cmp.Or(text.From.Value, text.Key.Value), int(text.TrustedHops.or(trustedHops))

	kind, name, dotted := strings.Cut(s.spelling, ".")
	if dotted {
		kind += ".NAME"
	}
	i := slices.Index(sourceNames(), kind)
	if at := cmp.Or(text.From.At, text.Key.At); at != nil && (i < 0 || dotted && name == "") {
		mend := "take it from " + either(sourceNames())
		if meant, found := nearest(kind, slices.Values(sourceNames())); found && i < 0 {
			mend = "did you mean " + strings.Replace(meant, "NAME", name, 1) + "?"
		}
		d.fault(at, "unknown source %s; %s", quote(s.spelling), mend)
		return s
	}
	if s.kind, s.name = sourceKind(i), name; s.kind == fromHeader {
		s.name = strings.ToLower(name)
	}
	if text.TrustedHops.present() && s.kind != fromRemoteAddress {
		d.fault(text.TrustedHops.At, "trusted_hops goes only with remote_address; remove it")
	}
	return s
}

// hostTable returns the domain that each host selects, and reports a host that two domains claim.
func (l *loader) hostTable() map[string]*Domain {
	table, claimed := map[string]*Domain{}, map[string]Position{}
	for _, d := range l.drafts {
		if !d.hasHosts && d.anyHost.Line != 0 {
			d.hosts = []mention{{"", d.anyHost}}
		}
		for _, host := range d.hosts {
			rival := table[host.name]
			switch {
			case rival == nil || rival == d.Domain:
				table[host.name], claimed[host.name] = d.Domain, host.at
			case host.name == "":
				l.faultAt(host.at, "domain %s already takes all hosts at %s; list hosts in one of them, or write hosts: [] if routes name the domain", quote(rival.Name), claimed[host.name])
			default:
				l.faultAt(host.at, "domain %s already takes this host at %s; keep it in one of them", quote(rival.Name), claimed[host.name])
			}
		}
	}
	return table
}
