package engine

import "github.com/ext-limiter/ext-limiter/engine/ledger"

// outcomeRegister tells whether the outcomes of a domain's calls arrive at all.
// They are missing if a slot has expired, and no outcome has come since that
// slot was taken. One lost outcome among many does not count.
//
// The register keeps the later of two times: when an outcome last arrived, and
// when an expired slot was taken. Its value is twice the time in milliseconds,
// plus one for an expired slot. So replicas agree by keeping the highest value,
// and the lowest bit says which came last.
type outcomeRegister struct {
	key   Key
	share Share
}

const expiredSlotBit = 1

// outcomeRegisterOf returns the register of a rule's domain. Local rules have one of their own.
func outcomeRegisterOf(r *Rule) outcomeRegister {
	if r.Share == Local {
		return outcomeRegister{key: r.domain.With(Key{Lo: 1}), share: Local}
	}
	return outcomeRegister{key: r.domain, share: Exact}
}

func (o outcomeRegister) outcomeArrived(tx *ledger.Tx) {
	o.raise(tx, 2*(tx.Now/millisecond))
}

// slotRenewed makes sure that the slot's expiry will not be taken for missing
// outcomes: news of its call did arrive, until its proxy died.
func (o outcomeRegister) slotRenewed(tx *ledger.Tx, cell int64) {
	o.raise(tx, 2*(cell+1))
}

func (o outcomeRegister) slotExpired(tx *ledger.Tx, takenAtMillisecond int64) {
	o.raise(tx, 2*takenAtMillisecond+expiredSlotBit)
}

func (o outcomeRegister) outcomesMissing(tx *ledger.Tx) bool {
	row := o.row()
	return tx.Read(&row).At(0)&expiredSlotBit != 0
}

func (o outcomeRegister) raise(tx *ledger.Tx, value int64) {
	op := ledger.Op{Row: o.row(), Kind: ledger.Raise, RaiseTo: value, KeepOnRefusal: true}
	tx.Write(&op)
}

func (o outcomeRegister) row() ledger.Row {
	return ledger.Row{Key: o.key, TTL: day, Share: o.share, Permanent: true}
}
