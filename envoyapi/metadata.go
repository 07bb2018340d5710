package envoyapi

import (
	"maps"
	"math/rand/v2"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// The keys of the dynamic metadata that every door returns.
const (
	refusedKey = "limiter_refused" // "flow" or "degrade"
	ruleKey    = "limiter_rule"
	reasonKey  = "limiter_reason"
	// ticketMarker is true where there is a ticket, for the access log's filter.
	ticketMarker = "limiter_ticket"
	// ticketPrefix starts a ticket's key. The rest is random, because the
	// filters of one request share a namespace in which the last write wins.
	ticketPrefix = "limiter_ticket_"
	// ruleMetadataKey holds the metadata of the rules that the request passed.
	ruleMetadataKey = "metadata"
)

// writeMetadata writes the call's dynamic metadata, if it has any, as the
// google.protobuf.Struct in field num. A followed call keeps its ticket.
func (c *call) writeMetadata(num protowire.Number, ofRules map[string]any) {
	ticketed := c.judged && !c.refused() && !c.followed && !c.decision.Ticket.Empty()
	if !c.refused() && !ticketed && len(ofRules) == 0 {
		return
	}
	w := &c.out
	metadata := w.open(num)
	if c.refused() {
		w.textMember(refusedKey, c.refusal.verdict.String())
		w.textMember(reasonKey, c.refusal.reason)
		if c.refusal.rule != "" {
			w.textMember(ruleKey, c.refusal.rule)
		}
	}
	if ticketed {
		w.member(ticketMarker, true)
		member, key := w.open(1), w.open(1)
		w.b = strconv.AppendUint(append(w.b, ticketPrefix...), rand.Uint64(), 16)
		w.close(key)
		value, text := w.open(2), w.open(3)
		w.b = c.decision.Ticket.Encode(w.b)
		w.close(text)
		w.close(value)
		w.close(member)
	}
	if len(ofRules) > 0 {
		w.member(ruleMetadataKey, ofRules)
	}
	w.close(metadata)
}

// textMember is member without the allocation that boxing a string takes.
func (w *writer) textMember(key, text string) {
	member := w.open(1)
	w.text(1, key)
	value := w.open(2)
	w.text(3, text)
	w.close(value)
	w.close(member)
}

// member writes one field of a Struct. v has the types of encoding/json.
func (w *writer) member(key string, v any) {
	member := w.open(1)
	w.text(1, key)
	w.value(2, v)
	w.close(member)
}

// value writes v as the google.protobuf.Value in field num.
func (w *writer) value(num protowire.Number, v any) {
	value := w.open(num)
	switch v := v.(type) {
	case float64:
		w.double(2, v)
	case string:
		w.text(3, v)
	case bool:
		w.tag(4, protowire.VarintType)
		w.b = append(w.b, byte(protowire.EncodeBool(v)))
	case map[string]any:
		object := w.open(5)
		for key, item := range v {
			w.member(key, item)
		}
		w.close(object)
	case []any:
		list := w.open(6)
		for _, item := range v {
			w.value(1, item)
		}
		w.close(list)
	default: // null
		w.tag(1, protowire.VarintType)
		w.b = append(w.b, 0)
	}
	w.close(value)
}

// merged returns first with whatever only second has, at any depth. It changes
// neither, since they belong to the rules.
func merged(first, second map[string]any) map[string]any {
	if first == nil {
		return second
	}
	both := maps.Clone(first)
	for key, late := range second {
		early, taken := first[key]
		earlyMap, _ := early.(map[string]any)
		if lateMap, _ := late.(map[string]any); earlyMap != nil && lateMap != nil {
			both[key] = merged(earlyMap, lateMap)
		} else if !taken {
			both[key] = late
		}
	}
	return both
}
