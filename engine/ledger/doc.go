// Package ledger keeps the engine's state: rows of numbered counts, changed by
// one operation, [Op], in transactions that take effect whole or not at all.
// It knows nothing of rules. Only [Store] and the types that it mentions are
// meant for use outside the engine.
//
// One mutex guards everything. It is never held across the network, and a
// method whose name ends in Locked needs its caller to hold it.
//
// # Without a store
//
// The rows in the table are the truth (table.go). The table is bounded in rows
// and in bytes (evict.go), and can be saved to a file (snapshot.go).
//
// # With a store
//
// The store's rows are the truth, and the table remembers what this replica last
// knew of them. A row in use is open as a sharedRow, whose invariant is
//
//	view = stored + pending - what is left of the lease
//
// Here stored is the store's last reply, pending is this replica's changes that
// the store has yet to confirm, and a lease is hits that the store counts as
// spent but this replica has not used yet. Transactions decide by the view. A
// take that fits it still needs funding (funding.go):
//
//	funding       when                                   the store hears of it
//	leased        a lease covers it                      did, when it granted the lease
//	reserved      the store granted it to this job       did, while the job waited
//	writeBehind   the row is mirrored                    within 50 ms
//	offlineShare  the store is down, or too late         once it can; meanwhile the take counts once for each replica
//	needsStore    none of these                          is asked now, and the job is run again on its answer
//
// Running a job again is called replay. It is why each algorithm is written
// once, in Go, whether or not there is a store.
//
// # A cold call
//
// Alice may make 10 calls a day, and has made 4 through other replicas.
//
//  1. Her job takes 1. The view is empty, so that fits, but it needs the store.
//     The run is discarded, and the job waits at the row's shard (waiter.go).
//  2. The shard's goroutine sends the take in a batch with others (batch.go).
//  3. The store adds 1 and replies with the row, 5. That becomes stored and the
//     view, and the job gets a reservation that found 4 (settle.go).
//  4. The job is replayed, spends the reservation, commits, and says that 5 are left.
//     Had another of its rules refused, the reservation would be given back.
//  5. Unused for 100 ms, the row closes into the table (review.go).
//
// # A hot call
//
// Bob makes 1,000 calls a second, far below his limit.
//
//  1. Once his row is hot, a take also asks for a lease of 250 (lease.go). If the
//     store had 700, it replies 951, and the view is 951 - 250 = 701.
//  2. The next calls commit at once. Each adds 1 to the view and takes 1 from the lease.
//  3. He stops after 100 of them. A review ends the lease, and -150 becomes
//     pending. The store replies 801, as the view has said all along.
//
// A hot pacer leases a run of places in the same way (lease_places.go).
//
// # When the store fails
//
// Every batch has a [Guard]. After an error the shard is down, and its probes
// learn from the guard whether the last batch was applied, so pending ops count
// exactly once. A guard that has gone back means that the shard has lost data.
// Then each row is raised to what was last stored, before anything else is
// asked about it (restore.go).
package ledger
