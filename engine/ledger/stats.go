package ledger

import "time"

// Stats describes the table and the link to the store.
type Stats struct {
	Keys      int
	Bytes     int64 // the memory that counts take
	Evictions uint64

	Shared     bool // there is a store
	StoreUp    bool // all its shards answer, and in time
	StoreError string
	Replicas   int // as last counted

	Unreported     int    // keys with spending that the store has not been told yet
	DroppedReports uint64 // keys whose spending could not be kept until the store was told
	StoreLosses    uint64 // times that a shard of the store came back without its data
	Vanished       uint64 // spent keys that the store no longer had, as after an eviction
	Restored       uint64 // keys put back into the store

	Exchanges, FailedExchanges uint64
	ExchangeTime               time.Duration // of all exchanges together
}

// Stats returns the current figures.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := Stats{Replicas: 1}
	if l.sharing != nil {
		stats = l.sharing.statsLocked()
	}
	stats.Keys += l.table.len
	stats.Bytes += l.table.bytes()
	stats.Evictions = l.table.evictions
	return stats
}

// Changes returns a number that rises whenever a row of the table changes.
func (l *Ledger) Changes() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.table.changes
}

func (s *sharing) statsLocked() Stats {
	stats := s.stats
	stats.Shared = true
	stats.Replicas = int(s.fleet.replicas)
	if err := s.healthLocked(); err != nil {
		stats.StoreError = err.Error()
	} else {
		stats.StoreUp = true
	}
	return stats
}
