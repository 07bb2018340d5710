package envoyapi

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/quota"
)

// The protobuf fields of the quota service.
const (
	// RateLimitQuotaUsageReports
	reportDomain = wire.Delimited | 1
	reportUsages = wire.Delimited | 2

	// RateLimitQuotaUsageReports.BucketQuotaUsage
	usageBucketID = wire.Delimited | 1
	usageElapsed  = wire.Delimited | 2
	usageAllowed  = wire.Varint | 3
	usageDenied   = wire.Varint | 4

	// BucketId, and an entry of its map
	bucketIDEntries = wire.Delimited | 1
	bucketIDKey     = wire.Delimited | 1
	bucketIDValue   = wire.Delimited | 2

	// RateLimitQuotaResponse, and its BucketAction
	quotaResponseActions = wire.Delimited | 1
	actionBucketID       = wire.Delimited | 1
	actionAssignment     = wire.Delimited | 2
	actionAbandon        = wire.Delimited | 3

	// QuotaAssignmentAction
	assignmentTimeToLive = wire.Delimited | 2
	assignmentStrategy   = wire.Delimited | 3

	// RateLimitStrategy
	strategyBlanketRule = wire.Varint | 1
	strategyTokenBucket = wire.Delimited | 3

	// TokenBucket, and a UInt32Value
	bucketMaxTokens     = wire.Varint | 1
	bucketTokensPerFill = wire.Delimited | 2
	bucketFillInterval  = wire.Delimited | 3
	uint32Value         = wire.Varint | 1
)

const (
	// Envoy refills continuously, so a fill_interval only makes the rate a whole number. A slow rate
	// needs a longer one. That is a prime, because Envoy ignores a change that leaves tokens_per_fill the same.
	fillSeconds     = 1000
	slowFillSeconds = 999_999_937
	slowRate        = 0.1 // tokens a second

	// maxReportedRequests and maxElapsed keep a report's numbers far from overflow.
	maxReportedRequests = 1 << 40
	maxElapsed          = time.Hour
)

// Envoy resets the stream if an answer has either of these ids.
var (
	errEmptyBucketID   = &requestError{"empty_bucket_id", "a bucket id has no entries"}
	errInvalidBucketID = &requestError{"invalid_utf8", "a bucket id is not valid UTF-8"}
)

// readReportDomain returns the domain of a RateLimitQuotaUsageReports, which may come after its usages.
func readReportDomain(report string) (domain string, _ error) {
	r := wire.NewReader(report)
	for r.Next() {
		if r.Field == reportDomain {
			domain = r.Text
		}
	}
	return domain, r.Err()
}

// readUsage decodes a BucketQuotaUsage.
func readUsage(r wire.Reader) (quota.Usage, error) {
	var usage quota.Usage
	var id string
	for r.Next() {
		switch r.Field {
		case usageBucketID:
			id = r.Text
		case usageElapsed:
			usage.Elapsed = r.Duration(maxElapsed)
		case usageAllowed:
			usage.Allowed = int64(min(r.Number, maxReportedRequests))
		case usageDenied:
			usage.Denied = int64(min(r.Number, maxReportedRequests))
		}
	}
	if r.Err() != nil {
		return usage, r.Err()
	}
	var err error
	usage.ID, usage.Entries, err = readBucketID(id)
	return usage, err
}

// readBucketID decodes a BucketId as one descriptor: {1.tenant: ann, 2.path: /cart} is
// tenant=ann,path=/cart. It also encodes it again in that order, since a map comes in any.
// An id with more entries than a descriptor may have is left as it is, for matching to refuse.
func readBucketID(id string) (canonical string, entries []descriptors.Entry, _ error) {
	values := map[string]string{}
	r := wire.NewReader(id)
	for r.Next() {
		if r.Field != bucketIDEntries {
			continue
		}
		key, value := r.Entry()
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return "", nil, errInvalidBucketID
		}
		if len(values) <= descriptors.MaxEntries {
			values[key] = value
		}
	}
	switch {
	case r.Err() != nil:
		return "", nil, r.Err()
	case len(values) == 0:
		return "", nil, errEmptyBucketID
	}

	var w wire.Writer
	for _, key := range slices.SortedFunc(maps.Keys(values), compareBucketKeys) {
		entry := w.Open(bucketIDEntries)
		w.Text(bucketIDKey, key)
		w.Text(bucketIDValue, values[key])
		w.Close(entry)
		_, name := cutPosition(key)
		entries = append(entries, descriptors.Entry{Key: name, Value: values[key]})
	}
	if len(entries) > descriptors.MaxEntries {
		return id, entries, nil
	}
	return string(w.Bytes), entries, nil
}

func compareBucketKeys(a, b string) int {
	positionOfA, _ := cutPosition(a)
	positionOfB, _ := cutPosition(b)
	return cmp.Or(cmp.Compare(positionOfA, positionOfB), cmp.Compare(a, b))
}

// cutPosition splits "2.path" into 2 and "path". A key with no number comes last.
func cutPosition(key string) (position uint64, name string) {
	number, name, hasDot := strings.Cut(key, ".")
	position, err := strconv.ParseUint(number, 10, 16)
	if !hasDot || err != nil {
		return math.MaxUint64, key
	}
	return position, name
}

// writeAssignment adds an assignment to a RateLimitQuotaResponse.
func writeAssignment(w *wire.Writer, a quota.Assignment) {
	if a.Refill { // Envoy starts a token bucket full only if it follows a blanket rule
		writeAssignment(w, quota.Assignment{ID: a.ID, Action: quota.DenyAll})
	}
	action := w.Open(quotaResponseActions)
	w.Text(actionBucketID, a.ID)
	if a.Action == quota.Abandon {
		w.Empty(actionAbandon)
	} else {
		assignment := w.Open(actionAssignment)
		w.Seconds(assignmentTimeToLive, uint64(quota.AssignmentLife/time.Second))
		writeStrategy(w, a)
		w.Close(assignment)
	}
	w.Close(action)
}

func writeStrategy(w *wire.Writer, a quota.Assignment) {
	strategy := w.Open(assignmentStrategy)
	switch a.Action {
	case quota.AllowAll:
		w.Choice(strategyBlanketRule, uint64(typev3.RateLimitStrategy_ALLOW_ALL))
	case quota.DenyAll:
		w.Choice(strategyBlanketRule, uint64(typev3.RateLimitStrategy_DENY_ALL))
	default:
		seconds := uint64(fillSeconds)
		if a.Rate < slowRate {
			seconds = slowFillSeconds
		}
		bucket := w.Open(strategyTokenBucket)
		w.Number(bucketMaxTokens, tokens(float64(a.Burst)))
		perFill := w.Open(bucketTokensPerFill)
		w.Number(uint32Value, tokens(a.Rate*float64(seconds)))
		w.Close(perFill)
		w.Seconds(bucketFillInterval, seconds)
		w.Close(bucket)
	}
	w.Close(strategy)
}

// tokens rounds n to a number that a TokenBucket may hold, which is never zero.
func tokens(n float64) uint64 { return uint64(min(max(math.Round(n), 1), math.MaxUint32)) }
