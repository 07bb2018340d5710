package xds

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	configv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
)

// maxPieceBytes is how much of a message is decoded in one step of the throttle.
const maxPieceBytes = 1024

// A domain is the rules that the server sent under one name.
type domain struct {
	entries   []*configv3.RateLimitDescriptor
	resources [][]byte // as they came; comparing these takes no time, unlike comparing entries
}

// equal is false if either domain is nil.
func (d *domain) equal(other *domain) bool {
	return d != nil && other != nil && slices.EqualFunc(d.resources, other.resources, bytes.Equal)
}

// decode reads a set. Resources that name the same domain add up.
func decode(resources []*anypb.Any) (domains, error) {
	set := domains{}
	var unread []error
	pace := new(throttle.Throttle)
	for i, resource := range resources {
		config := new(configv3.RateLimitConfig)
		if !resource.MessageIs(config) {
			unread = append(unread, fmt.Errorf("xds: resource %d has the type %.200q, and is not a RateLimitConfig", i, resource.GetTypeUrl()))
			continue
		}
		err := unmarshalInPieces(resource.GetValue(), config, 0, pace)
		name := config.GetDomain()
		switch {
		case err != nil:
			unread = append(unread, fmt.Errorf("xds: resource %d is not a RateLimitConfig: %w", i, err))
		case name == "":
			unread = append(unread, fmt.Errorf("xds: resource %d names no domain", i))
		default:
			if set[name] == nil {
				set[name] = new(domain)
			}
			set[name].entries = append(set[name].entries, config.GetDescriptors()...)
			set[name].resources = append(set[name].resources, resource.GetValue())
		}
	}
	return set, errors.Join(unread...)
}

// unmarshalInPieces is [proto.Unmarshal] for a RateLimitConfig or an entry, with pauses.
// In one piece, thousands of entries would keep the core from calls for many milliseconds.
func unmarshalInPieces(encoded []byte, message proto.Message, depth int, pace *throttle.Throttle) error {
	merge := proto.UnmarshalOptions{Merge: true}
	pace.Step()
	if len(encoded) <= maxPieceBytes || depth > maxDepth {
		return merge.Unmarshal(encoded, message)
	}
	fields := message.ProtoReflect()
	entries := fields.Descriptor().Fields().ByName("descriptors")
	for len(encoded) > 0 {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var err error
		if number == entries.Number() && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			entry, _ := protowire.ConsumeBytes(encoded[tagSize:])
			child := fields.Mutable(entries).List().AppendMutable().Message().Interface()
			err = unmarshalInPieces(entry, child, depth+1, pace)
		} else {
			err = merge.Unmarshal(encoded[:size], message)
		}
		if err != nil {
			return err
		}
		encoded = encoded[size:]
	}
	return nil
}
