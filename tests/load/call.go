package load

import (
	"encoding/binary"
	"time"
)

// prefixLen is the size of what precedes a gRPC message: a flag and a length.
const prefixLen = 5

// call is one stream in flight.
type call struct {
	id    uint32
	start time.Time

	message []byte // the last one queued, with its prefix
	unsent  []byte // what is left of it
	closing bool   // nothing follows it
	window  int64

	reply   []byte
	read    int // how much of reply was whole messages
	replies int
	verdict Verdict // of the first reply

	status string // grpc-status
	detail string // grpc-message
}

// queue makes message, which starts with room for its prefix, the next to send.
func (k *call) queue(message []byte, last bool) {
	binary.BigEndian.PutUint32(message[1:], uint32(len(message)-prefixLen))
	k.message, k.unsent, k.closing = message, message, last
}

// receive returns the next reply, if all of it has arrived.
func (k *call) receive() (msg []byte, whole bool) {
	rest := k.reply[k.read:]
	if len(rest) < prefixLen || rest[0] != 0 {
		return nil, false
	}
	end := prefixLen + int(binary.BigEndian.Uint32(rest[1:]))
	if len(rest) < end {
		return nil, false
	}
	k.read += end
	k.replies++
	return rest[prefixLen:end], true
}

// onMessage takes the client's turn after a reply.
func (c *conn) onMessage(k *call, msg []byte) {
	if k.replies == 1 {
		k.verdict = c.Classify(msg)
	}
	switch {
	case k.closing || len(k.unsent) > 0:
	case k.verdict == OK && k.replies <= len(c.Then):
		k.queue(append(k.message[:prefixLen], c.Then[k.replies-1]...), false)
		if !c.send(k) {
			c.blocked = append(c.blocked, k)
		}
	default:
		k.closing = true
		_ = c.fr.WriteData(k.id, true, nil)
	}
}
