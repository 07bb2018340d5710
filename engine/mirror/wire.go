package mirror

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// The formats that the script reads and writes, all little-endian. A count is
// two uint32, the high half first. Every other number is a float64, unless it says otherwise.
//
//	row     "L1", its expiry in ms since 1970, then cells
//	cell    number, count
//	op      Cell, From, Keep, Delta, LeaseUpTo, Limit less RaiseTo, RaiseTo (a count),
//	        TTL in seconds (a uint32), mode (a byte)
//	answer  the time in µs since 1970, then a result for the guard and, if it held, for each op
//	result  the lease or a code, the row's length (a uint32), the row if there is one
//
// Replicas of every version must agree on keys, anchors and rows.
// The rest passes only between this code and its own script.
const (
	formatVersion = "v1"
	tagNames      = "0123456789abcdef" // the hash tag of each of [ledger.MaxShards] shards

	headSize   = 10
	cellSize   = 16
	timeSize   = 8
	resultSize = 12 // without the row

	codeRefused = -1
	codeForeign = -2
)

// The modes of an op: it only reads, changes a count, or changes a register. See [ledger.Kind].
const (
	modeReads byte = iota
	modeOnCount
	modeOnRegister
)

var (
	errAnswer       = errors.New("the script's answer is malformed")
	errForeignGuard = errors.New("foreign data in Redis under our prefix")
)

// appendKey appends "PREFIX:v1:{TAG}:DIGEST". No text of a caller's is in it.
func appendKey(b []byte, prefix string, key ledger.Key) []byte {
	b = appendTag(b, prefix, key.Shard(ledger.MaxShards))
	var digest [16]byte
	return base64.RawURLEncoding.AppendEncode(b, key.Append(digest[:0]))
}

// appendTag appends "PREFIX:v1:{TAG}:".
func appendTag(b []byte, prefix string, shard int) []byte {
	b = append(b, prefix...)
	b = append(b, ":"+formatVersion+":{"...)
	return append(b, tagNames[shard], '}', ':')
}

// appendAnchor appends the key that goes first in every call to a shard behind a
// proxy. Nothing is stored under it. A proxy routes a call by its first key, so
// all replicas reach the same server even if the proxy ignores hash tags.
func appendAnchor(b []byte, prefix string, shard int) []byte {
	return append(appendTag(b, prefix, shard), "anchor"...)
}

func appendOp(b []byte, op *ledger.Op) []byte {
	limit, leaseUpTo := math.Inf(1), 0.0
	if op.Bounded() {
		limit = float64(op.Limit - op.RaiseTo)
		leaseUpTo = float64(op.LeaseUpTo)
	}
	for _, n := range [...]float64{float64(op.Cell), float64(op.From), float64(op.Keep), float64(op.Delta), leaseUpTo, limit} {
		b = appendFloat(b, n)
	}
	b = appendCount(b, op.RaiseTo)
	seconds := (max(op.TTL, 0) + time.Second - 1) / time.Second
	b = binary.LittleEndian.AppendUint32(b, uint32(min(seconds, math.MaxUint32)))
	return append(b, modeOf(op))
}

func modeOf(op *ledger.Op) byte {
	switch {
	case op.Kind == ledger.Read, op.Kind == ledger.Add && op.Delta == 0:
		return modeReads
	case op.Kind == ledger.Add, op.Kind == ledger.Take:
		return modeOnCount
	default:
		return modeOnRegister
	}
}

// appendConfirmed appends a guard's confirmed cells, with the lane's even if it is zero.
func appendConfirmed(b []byte, guard *ledger.Guard) []byte {
	lane := guard.Op.Cell
	b = appendCell(b, ledger.Cell{N: lane, Count: guard.Confirmed.At(lane)})
	for _, cell := range guard.Confirmed {
		if cell.N != lane {
			b = appendCell(b, cell)
		}
	}
	return b
}

func appendCell(b []byte, cell ledger.Cell) []byte {
	return appendCount(appendFloat(b, float64(cell.N)), cell.Count)
}

func appendCount(b []byte, count int64) []byte {
	b = binary.LittleEndian.AppendUint32(b, uint32(count>>32))
	return binary.LittleEndian.AppendUint32(b, uint32(count))
}

func appendFloat(b []byte, n float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(n))
}

func readInt(b []byte) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64(b))) }

func readCount(b []byte) int64 {
	return int64(binary.LittleEndian.Uint32(b))<<32 | int64(binary.LittleEndian.Uint32(b[4:]))
}

// readAnswer fills in the results of a batch, and reports whether its guard held.
func readAnswer(answer []byte, batch *ledger.Batch) (guardHeld bool, err error) {
	if len(answer) < timeSize {
		return false, errAnswer
	}
	guard := ledger.Reply{Cells: batch.Found}
	rest, err := readResult(answer[timeSize:], &guard)
	if err != nil {
		return false, err
	}
	if guard.Foreign {
		return false, errForeignGuard
	}
	batch.Time = time.UnixMicro(readInt(answer))
	batch.Found = guard.Cells
	if !guard.Applied {
		return false, nil
	}
	for i := range batch.Ops {
		rest, err = readResult(rest, &batch.Replies[i])
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// readResult reads the result at the start of b, and reuses the space in reply.Cells.
func readResult(b []byte, reply *ledger.Reply) (rest []byte, err error) {
	if len(b) < resultSize {
		return nil, errAnswer
	}
	code := readInt(b)
	size := int(binary.LittleEndian.Uint32(b[8:]))
	b = b[resultSize:]
	if size > len(b) {
		return nil, errAnswer
	}
	cells := reply.Cells[:0]
	for at := headSize; at+cellSize <= size; at += cellSize {
		cells = append(cells, ledger.Cell{N: readInt(b[at:]), Count: readCount(b[at+8:])})
	}
	*reply = ledger.Reply{Cells: cells, Leased: max(code, 0), Applied: code >= 0, Foreign: code == codeForeign}
	return b[size:], nil
}
