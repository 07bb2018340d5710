package decision

import "maps"

// Metadata is what rule files attach to an entry, in the types of encoding/json.
// It may belong to the rules, so it must not be changed.
type Metadata = map[string]any

// RequestMetadata merges the metadata of every entry that an admitted request
// matched. A refused request has none.
func (r *Result) RequestMetadata() Metadata {
	if r.Refused() {
		return nil
	}
	var all Metadata
	for i := range r.Match.Results {
		all = merged(all, r.Match.Results[i].Metadata)
	}
	return all
}

// DescriptorMetadata merges the metadata of the descriptors whose [Status] is not
// Over, whatever the verdict. So it tells which of several quotas has room.
func (r *Result) DescriptorMetadata() Metadata {
	var all Metadata
	for i := range r.Match.Results {
		descriptor := &r.Match.Results[i]
		if descriptor.Metadata == nil {
			continue
		}
		check := r.checkToReport(descriptor)
		if check == nil || !check.Refuses() {
			all = merged(all, descriptor.Metadata)
		}
	}
	return all
}

// merged returns first with whatever only second has, at any depth. It changes neither.
func merged(first, second Metadata) Metadata {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	both := maps.Clone(first)
	for key, secondValue := range second {
		firstValue, taken := first[key]
		firstMap, _ := firstValue.(Metadata)
		secondMap, _ := secondValue.(Metadata)
		switch {
		case firstMap != nil && secondMap != nil:
			both[key] = merged(firstMap, secondMap)
		case !taken:
			both[key] = secondValue
		}
	}
	return both
}
