package engine

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Why [Engine.Redeem] turns a ticket down.
var (
	ErrGarbledTicket = errors.New("the ticket is garbled")
	ErrStaleTicket   = errors.New("the ticket is for state that this engine does not have")
	ErrSeenTicket    = errors.New("the ticket has been redeemed before")
)

// An encoded ticket is a version byte, a record for the ticket, a record for
// each item, and a checksum. A record is five 64-bit words.
const (
	ticketVersion = 1
	recordWords   = 5
	recordSize    = 8 * recordWords
)

type record [recordWords]uint64

// rememberedTickets is how many redeemed tickets are remembered. Copies of one
// come from loggers that flush within seconds of each other.
const rememberedTickets = 1 << 18

// Ticket is what an admitted call keeps until its outcome. As text it is
// complete in itself, so any replica can take it back.
type Ticket struct {
	id, issuer uint64
	epoch      int64 // of the store's data; see [ledger.Ledger.Epoch]
	start      int64 // when the wait ended
	wait       time.Duration
	items      []ticketItem
}

// ticketItem is one rule that needs the outcome of the call.
type ticketItem struct {
	rule     *Rule
	subject  Key
	slot     int64 // the cell of the call's slot, probe or hits, or noSlot
	position int   // among the items of a ticket that was read from text

	// detail depends on the kind of rule. Read it with generation for a breaker,
	// Window.unpack for a window, and renewEvery or timedCell for a concurrency rule.
	detail int64
}

const noSlot = 0

func (item *ticketItem) row() rowName { return item.rule.row(item.subject) }

// release frees the item's slot or probe.
func (item *ticketItem) release(tx *ledger.Tx) {
	c, isConcurrency := item.rule.Control.(*Concurrency)
	switch {
	case item.slot != noSlot:
		item.rule.Control.release(tx, item)
	case isConcurrency && item.timedCell() != 0:
		c.releaseTimedSlot(tx, item)
	}
}

// finish records the call's outcome, and frees what the item holds.
func (item *ticketItem) finish(tx *ledger.Tx, outcome Outcome) {
	item.rule.Control.recordOutcome(tx, item, outcome)
	item.release(tx)
}

// finishExcept finishes the items of t, but for those that keep leaves in it.
func (e *Engine) finishExcept(now time.Time, t *Ticket, outcome Outcome, keep func(*ledger.Tx, *ticketItem) bool) {
	kept := t.items[:0]
	e.ledger.Update(now, func(tx *ledger.Tx) {
		e.dropWhatWasReset(tx, t)
		for i := range t.items {
			if keep(tx, &t.items[i]) {
				kept = append(kept, t.items[i])
			} else {
				t.items[i].finish(tx, outcome)
			}
		}
	})
	t.items = kept
}

func (t *Ticket) issuedAt() int64 { return t.start - int64(t.wait) }

// Empty reports whether no rule needs the call's outcome.
func (t *Ticket) Empty() bool { return len(t.items) == 0 }

// Wait returns how long the decision delayed the call.
func (t *Ticket) Wait() time.Duration { return t.wait }

// HoldsSlot reports whether a concurrency rule waits for the outcome.
func (t *Ticket) HoldsSlot() bool {
	return slices.ContainsFunc(t.items, func(item ticketItem) bool { return item.rule.HoldsSlots() })
}

// Clone returns a ticket that outlasts the next use of its decision.
func (t *Ticket) Clone() Ticket {
	clone := *t
	clone.items = slices.Clone(t.items)
	return clone
}

func (t *Ticket) add(item ticketItem) { t.items = append(t.items, item) }

// has reports whether the ticket has an item for the state that r keeps for subject.
func (t *Ticket) has(r *Rule, subject Key) bool {
	for i := range t.items {
		if t.items[i].row().key == r.row(subject).key {
			return true
		}
	}
	return false
}

func (e *Engine) issue(t *Ticket, now int64, wait time.Duration) {
	e.lastTicketID++
	t.id = e.lastTicketID
	t.issuer = e.issuer
	t.epoch = e.ledger.Epoch()
	t.start = now + int64(wait)
	t.wait = wait
}

// Age returns how long ago the ticket's wait ended.
func (e *Engine) Age(now time.Time, t *Ticket) time.Duration {
	var age time.Duration
	e.ledger.View(now, func(tx *ledger.Tx) { age = time.Duration(tx.Now - t.start) })
	return age
}

// Encode appends the ticket to b as URL-safe text.
func (t *Ticket) Encode(b []byte) []byte {
	raw := append(make([]byte, 0, 256), ticketVersion)
	raw = appendRecord(raw, record{t.id, t.issuer, uint64(t.epoch), uint64(t.start), uint64(t.wait)})
	for _, item := range t.items {
		raw = appendRecord(raw, record{uint64(item.rule.id), item.subject.Hi, item.subject.Lo, uint64(item.detail), uint64(item.slot)})
	}
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return base64.RawURLEncoding.AppendEncode(b, raw)
}

// Redeem is [Engine.ReadTicket] for a call that has ended. This engine accepts
// no further copy of the ticket.
func (e *Engine) Redeem(text string, rules *RuleSet, t *Ticket) error {
	if err := e.ReadTicket(text, rules, t); err != nil {
		return err
	}
	if !e.remember(t.id) {
		t.items = t.items[:0]
		return ErrSeenTicket
	}
	return nil
}

// remember notes an ID, and reports whether it is new.
func (e *Engine) remember(id uint64) (isNew bool) {
	return e.redeemed()[id%rememberedTickets].Swap(id) != id
}

// ReadTicket reads an encoded ticket into t, for [Engine.Record]. It leaves out the
// rules that are gone, and those whose state is local to another replica.
func (e *Engine) ReadTicket(text string, rules *RuleSet, t *Ticket) error {
	t.items = t.items[:0]
	records, ok := decodeRecords(text)
	if !ok {
		return ErrGarbledTicket
	}
	head := readRecord(records)
	t.id = head[0]
	t.issuer = head[1]
	t.epoch = int64(head[2])
	t.start = int64(head[3])
	t.wait = time.Duration(head[4])

	isOwn := t.issuer == e.issuer
	if !isOwn && !e.ledger.Recognises(t.epoch, t.issuedAt()) {
		return ErrStaleTicket
	}
	if e.redeemed()[t.id%rememberedTickets].Load() == t.id {
		return ErrSeenTicket
	}
	position := 0
	for raw := range slices.Chunk(records[recordSize:], recordSize) {
		position++
		words := readRecord(raw)
		r := rules.rules[RuleID(words[0])]
		if r == nil || !isOwn && r.Share == Local {
			continue
		}
		subject := Key{Hi: words[1], Lo: words[2]}
		item := ticketItem{rule: r, subject: subject, detail: int64(words[3]), slot: int64(words[4]), position: position}
		if !isOwn && item.timedCell() != 0 { // only its issuer can free a timed slot
			item.detail = 0
		}
		t.add(item)
	}
	return nil
}

// decodeRecords returns the records of an encoded ticket, at least one, if it is intact.
func decodeRecords(text string) (records []byte, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) < 1+recordSize+crc32.Size || raw[0] != ticketVersion {
		return nil, false
	}
	end := len(raw) - crc32.Size
	if binary.BigEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		return nil, false
	}
	records = raw[1:end]
	return records, len(records)%recordSize == 0
}

func appendRecord(b []byte, words record) []byte {
	for _, word := range words {
		b = binary.BigEndian.AppendUint64(b, word)
	}
	return b
}

func readRecord(b []byte) (words record) {
	for i := range words {
		words[i] = binary.BigEndian.Uint64(b[8*i:])
	}
	return words
}
