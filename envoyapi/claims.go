package envoyapi

import (
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

const (
	// jwtNamespace is where Envoy's JWT filter leaves what it has verified.
	jwtNamespace = "envoy.filters.http.jwt_authn"
	// A nested claim's name repeats those around it. Without these bounds, a token
	// with many claims under one long name would take time and memory by its square.
	maxClaimDepth  = 8
	maxClaimPrefix = 256
)

// readClaims takes the verified claims from the Metadata in the current field.
// Each member of the JWT filter's namespace is one provider's payload.
func (h *httpRequest) readClaims(metadata *reader) {
	for namespace, payloads := range metadata.members() {
		if namespace == jwtNamespace {
			for _, payload := range payloads.members() {
				h.addClaims("", payload.at(structValue), 1)
			}
		}
	}
}

func (h *httpRequest) addClaims(prefix string, object reader, depth int) {
	for name, value := range object.members() {
		if text, ok := claimText(value); ok {
			h.Claims = append(h.Claims, descriptors.Entry{Key: prefix + name, Value: text})
		} else if depth < maxClaimDepth && len(prefix)+len(name) < maxClaimPrefix {
			h.addClaims(prefix+name+".", value.at(structValue), depth+1)
		}
	}
}

// claimText spells a scalar, or a list of strings such as an audience.
func claimText(value reader) (text string, ok bool) {
	r := value.enter()
	for r.next() {
		switch r.tag {
		case stringValue:
			return r.text, true
		case numberValue:
			return strconv.FormatFloat(math.Float64frombits(r.number), 'f', -1, 64), true
		case boolValue:
			return strconv.FormatBool(protowire.DecodeBool(r.number)), true
		case listValue:
			var items []string
			for list := r.enter(); list.next(); {
				if list.tag == delimited|1 {
					items = append(items, list.at(stringValue).text)
				}
			}
			return strings.Join(items, ","), true
		}
	}
	return "", false
}
