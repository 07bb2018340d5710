package xds

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// origin is the name under which a Source applies its rules.
const origin = "xds"

// maxFaultBytes bounds the report on a set, which goes to the log and back to the server.
const maxFaultBytes = 8192

// updater puts the server's sets in force, domain by domain.
type updater struct {
	live *descriptors.Live

	inForce domains // nil until a set has loaded
	wanted  domains // the server's last set
	unread  error   // about the resources of that set that name no domain

	refused map[string]error // by domain: why what is wanted is not in force
	triedOn *descriptors.Set // the rules in force after the last try
}

// update takes a set from the server. Its error is about what is not in force.
func (u *updater) update(resources []*anypb.Any) error {
	wanted, unread := decode(resources)
	if unread != nil { // a domain that seems to be gone may be the one that could not be read
		for name, rules := range u.inForce {
			if wanted[name] == nil {
				wanted[name] = rules
			}
		}
	}
	u.unread = unread
	isRepeat := u.wanted != nil && len(differing(u.wanted, wanted)) == 0
	u.wanted = wanted
	if isRepeat && u.inForce != nil && u.triedOn == u.live.Current() {
		return u.faults()
	}
	return u.try()
}

// differing returns the domains that were added, changed or removed.
func differing(before, after domains) []string {
	var names []string
	for name, rules := range after {
		if !rules.equal(before[name]) {
			names = append(names, name)
		}
	}
	for name := range before {
		if after[name] == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// try puts in force as much of what is wanted as loads.
func (u *updater) try() error {
	u.refused = map[string]error{}
	changed := differing(u.inForce, u.wanted)
	isFirstAndEmpty := u.inForce == nil && u.unread == nil
	if (len(changed) > 0 || isFirstAndEmpty) && u.apply(changed) != nil {
		u.applyInParts(slices.DeleteFunc(changed, u.refuseIfFaulty))
	}
	u.triedOn = u.live.Current()
	return u.faults()
}

// apply puts the changes to some domains in force, or none of them.
func (u *updater) apply(names []string) error {
	next := domains{}
	maps.Copy(next, u.inForce)
	for _, name := range names {
		next[name] = u.wanted[name]
		if next[name] == nil {
			delete(next, name)
		}
	}
	err := u.live.Apply(origin, next)
	if err == nil {
		u.inForce = next
	}
	return err
}

// refuseIfFaulty checks one domain alone, which costs far less than loading all rules.
func (u *updater) refuseIfFaulty(name string) (faulty bool) {
	if u.wanted[name] == nil {
		return false
	}
	err := descriptors.Check(domains{name: u.wanted[name]})
	if err != nil {
		u.refused[name] = err
	}
	return err != nil
}

// applyInParts halves the changes until it has found those that conflict with the rule files.
func (u *updater) applyInParts(names []string) {
	if len(names) == 0 {
		return
	}
	err := u.apply(names)
	switch {
	case err == nil:
	case len(names) == 1:
		u.refused[names[0]] = err
	default:
		u.applyInParts(names[:len(names)/2])
		u.applyInParts(names[len(names)/2:])
	}
}

func (u *updater) faults() error {
	all := []error{u.unread}
	for _, name := range slices.Sorted(maps.Keys(u.refused)) {
		all = append(all, u.refused[name])
	}
	err := errors.Join(all...)
	if err != nil && len(err.Error()) > maxFaultBytes {
		return fmt.Errorf("%.*s...", maxFaultBytes, err) //nolint:revive,staticcheck // the dots mark the cut
	}
	return err
}
