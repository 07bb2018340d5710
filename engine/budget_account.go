package engine

import (
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Each replica keeps its [Claim] in one row, in the cells of the second in
// which it last renewed it. So the claim of a replica that has died lapses.
const (
	claimRenewal = 2 // seconds after which a claim is renewed, even if it has not changed
	claimOverdue = 4 // seconds after which its replica is probably gone
	claimLife    = 8 // seconds after which it no longer counts

	cellsPerClaim = 4

	// ClaimLife is how long a claim outlasts its replica, at most.
	ClaimLife = claimLife * time.Second
	// ClaimOverdue is how long it takes, at most, until [Account.Lapsing] tells of a replica's end.
	ClaimOverdue = claimOverdue * time.Second

	// partClaimsOnBudget is far from the parts of rules, which are numbered upwards.
	partClaimsOnBudget part = 1 << 32

	// accountsPerJob bounds how long a transaction keeps calls waiting.
	accountsPerJob = 128
)

// A Claim is what some spenders ask of a budget. Rates are in thousandths of a hit a second.
type Claim struct {
	Members int64 // how many they are
	Demand  int64

	Rise, Fall int64 // the sums of the changes that their demands have just made, up and down
}

// claimCells is a claim as the ledger keeps it.
type claimCells [cellsPerClaim]int64

func (c Claim) cells() claimCells { return claimCells{c.Members, c.Demand, c.Rise, c.Fall} }

func (c claimCells) claim() Claim { return Claim{Members: c[0], Demand: c[1], Rise: c[2], Fall: c[3]} }

// Plus returns the sum of two claims.
func (c Claim) Plus(other Claim) Claim { return c.add(other, 1) }

// Minus returns what is left of a claim without another, and never less than nothing.
func (c Claim) Minus(other Claim) Claim { return c.add(other, -1) }

func (c Claim) add(other Claim, sign int64) Claim {
	sum := c.cells()
	for i, figure := range other.cells() {
		sum[i] = max(sum[i]+sign*figure, 0)
	}
	return sum.claim()
}

// A Lease is hits that a window counts as spent in one of its buckets, ahead of their use.
type Lease struct{ Bucket, Hits int64 }

// An Account is one replica's dealings with the count of a [Budget].
type Account struct {
	Budget Budget

	// What [Engine.Settle] tells the ledger. It empties Spent and Returned.
	Claim    Claim
	Spent    int64   // hits to count now, even past the limit
	Returned []Lease // hits that were leased and not used

	// What it learns.
	Others      Claim // of the other replicas
	Lapsing     bool  // some of Others belongs to a replica that has stopped renewing it
	Used        int64 // as in [Usage]
	FirstBucket int64 // of a window: the oldest bucket that counts
	Bucket      int64 // and the current one
	Offline     bool  // the store did not answer, so Others and Used are out of date
	Replicas    int64 // that share the count. While Offline, a hit here adds so many to Used
	WasReset    bool  // the count was reset, which ended its leases. It is for the caller to clear this

	// For [Engine.Lease], which sets Granted to all the hits wanted, or to none.
	Wanted  int64
	Granted Lease

	posted, posting postedClaim // as of the last transaction, and of the one under way
	resetAt         int64       // when the count was last reset
	knownResetAt    int64       // the same, as of the last transaction
	isSettled       bool        // at least once
}

type postedClaim struct {
	Claim
	second int64
}

// Settle brings accounts up to date. It blocks only to ask the store.
func (e *Engine) Settle(now time.Time, accounts []*Account) {
	for some := range slices.Chunk(accounts, accountsPerJob) {
		e.ledger.Do(now, DefaultStoreTimeout, accountJob{some, (*Account).settle})
		for _, a := range some {
			a.WasReset = a.WasReset || a.hasNewReset()
			a.knownResetAt = max(a.knownResetAt, a.resetAt)
			a.isSettled = true
			a.posted = a.posting
			a.Spent = 0
			a.Returned = nil
		}
	}
}

// Lease takes the hits that accounts of windows want, where they fit. It blocks only to ask the store.
func (e *Engine) Lease(now time.Time, accounts []*Account) {
	for some := range slices.Chunk(accounts, accountsPerJob) {
		e.ledger.Do(now, DefaultStoreTimeout, accountJob{some, (*Account).lease})
	}
}

// accountJob is the [ledger.Job] that takes one step for each of some accounts.
type accountJob struct {
	accounts []*Account
	step     func(*Account, *ledger.Tx)
}

func (job accountJob) Run(tx *ledger.Tx) {
	for _, a := range job.accounts {
		job.step(a, tx)
	}
}

func (a *Account) settle(tx *ledger.Tx) {
	a.exchangeClaims(tx)
	a.resetAt = tx.Read(new(resetRow(a.Budget.count.key))).At(0)
	a.Replicas = tx.Replicas(a.Budget.count.share)

	savepoint := tx.Savepoint()
	rule := a.Budget.Rule
	j := judge{call: &a.Budget.call, tx: tx}
	j.selectEntry(0)
	j.hits = min(a.Spent, ledger.MaxCount)
	switch control := rule.Control.(type) {
	case *Window:
		a.settleWindow(&j, control)
	case *Pacer:
		if a.Spent > 0 {
			check := Check{Rule: rule, Key: a.Budget.Subject}
			control.overridden(&j, rule).account(&j, &check, float64(a.Budget.Limit))
		}
		a.Used = control.usage(&j, rule).Used
	}
	tx.CountAsShare(savepoint)
}

func (a *Account) hasNewReset() bool { return a.isSettled && a.resetAt > a.knownResetAt }

func (a *Account) settleWindow(j *judge, w *Window) {
	for _, lease := range a.Returned {
		unused := charge{layout: &w.layout, row: a.Budget.count, bucket: lease.Bucket, hits: lease.Hits}
		if !a.hasNewReset() { // or else it would come out of what has been counted since
			unused.giveBack(j.tx)
		}
	}
	op := ledger.Op{Limit: a.Budget.Limit}
	w.layout.initOp(&op, j.tx, a.Budget.count)
	if a.Spent > 0 {
		j.account(&op)
	}
	a.Used = j.tx.Peek(&op).Used
	a.Offline = a.Offline || j.tx.Unreachable(&op.Row)
	a.FirstBucket = op.From
	a.Bucket = op.Cell
}

func (a *Account) lease(tx *ledger.Tx) {
	take := ledger.Op{Kind: ledger.Take, Delta: a.Wanted, Limit: a.Budget.Limit}
	windowOf(a.Budget.Rule).layout.initOp(&take, tx, a.Budget.count.neverMirrored())
	a.Granted = Lease{Bucket: take.Cell}
	if tx.Take(&take).OK {
		a.Granted.Hits = a.Wanted
	}
}

// neverMirrored returns the row as one that waits for the store. A lease is too large to take on an old view.
func (n rowName) neverMirrored() rowName {
	if n.share == Mirror {
		n.share = Exact
	}
	return n
}

// exchangeClaims reads the other replicas' claims, and moves this one's to the current second if it is due.
func (a *Account) exchangeClaims(tx *ledger.Tx) {
	second := tx.Now / int64(time.Second)
	oldest := second - claimLife + 1
	row := a.Budget.count.neverMirrored().part(partClaimsOnBudget).withTTL(ClaimLife)
	row.Keep = oldest * cellsPerClaim
	row.Class = ledger.Slots // a claim ends with its replica
	if !tx.Shares(&row) {
		return
	}

	cells := tx.Read(&row)
	a.Offline = tx.Unreachable(&row)
	a.Others = Claim{}
	a.Lapsing = false
	for at := oldest; at <= second+1; at++ { // another replica's clock may be a little ahead
		var stored claimCells
		for i := range stored {
			stored[i] = cells.At(at*cellsPerClaim + int64(i))
		}
		claim := stored.claim()
		if at == a.posted.second {
			claim = claim.Minus(a.posted.Claim)
		}
		a.Others = a.Others.Plus(claim)
		a.Lapsing = a.Lapsing || claim.Members > 0 && second-at >= claimOverdue
	}

	a.posting = a.posted
	if a.Claim == a.posted.Claim && second-a.posted.second < claimRenewal {
		return
	}
	a.posting = postedClaim{a.Claim, second}
	a.posting.addTo(tx, row, 1)
	if a.posted.second >= oldest {
		a.posted.addTo(tx, row, -1)
	}
}

func (c postedClaim) addTo(tx *ledger.Tx, row ledger.Row, sign int64) {
	for i, figure := range c.cells() {
		if figure != 0 {
			tx.Write(&ledger.Op{Row: row, Kind: ledger.Add, Cell: c.second*cellsPerClaim + int64(i), Delta: sign * figure})
		}
	}
}
