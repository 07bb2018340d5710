package adminapi

import (
	"crypto/sha256"
	"fmt"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// loggedDigestBytes tells callers apart, and is too little to stand in for a stored hash of an API key.
const loggedDigestBytes = 6

// loggedTarget spells what a change is for. A caller's value may be an API key,
// so the log gets only the start of its digest: "user=sha256:f52fbd32b2b3".
func loggedTarget(entries []descriptors.Entry, resource string) string {
	if resource != "" {
		return "resource " + resource
	}
	hidden := make([]descriptors.Entry, len(entries))
	for i, e := range entries {
		digest := sha256.Sum256([]byte(e.Value))
		hidden[i] = descriptors.Entry{Key: e.Key, Value: fmt.Sprintf("sha256:%x", digest[:loggedDigestBytes])}
	}
	return descriptors.FormatDescriptor(hidden)
}
