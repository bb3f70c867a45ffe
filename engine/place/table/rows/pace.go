package rows

import (
	"context"
	"strconv"
	"time"

	"ebb/engine/connection/database"
	"ebb/eventlog/wait"
)

const (
	// A server is busy if its other clients write more than busyWrites times a second. It is asked every loadInterval.
	busyWrites   = 10
	loadInterval = 100 * time.Millisecond
	// On a busy server, Ebb pauses after each transaction for busyPause times as long as the transaction took.
	busyPause    = 9
	longestPause = time.Second
)

// serverLoad is the latest count of the writes of a server's other clients.
type serverLoad struct {
	at     time.Time
	writes int64
	busy   bool
}

// TransactionSize returns how many of some keys, from the first, the next transaction deletes. On MySQL, checking the
// schema adds a sixth to the time of PartSize consecutive rows, so twice as many share a check while no one else writes.
func (t *Table) TransactionSize(keys []database.Row) int {
	keys = keys[:min(len(keys), 2*t.PartSize())]
	idle := !t.lastLoad.at.IsZero() && !t.lastLoad.busy
	if t.dialect == database.MySQL && idle && t.hasIntegerKey() && !t.HasChildren() && consecutive(keys) == len(keys) {
		return len(keys)
	}
	return min(len(keys), t.PartSize())
}

// Yield lets the application work after a transaction that took so long.
func (t *Table) Yield(ctx context.Context, took time.Duration) {
	switch {
	case t.dialect == database.SQLite: // it has one lock for the whole file, and no queue for that lock
		wait.Sleep(ctx, took)
	case t.serverIsBusy(ctx):
		wait.Sleep(ctx, min(busyPause*took, longestPause))
	}
}

// serverIsBusy is also true of a server that does not say.
func (t *Table) serverIsBusy(ctx context.Context) bool {
	last, elapsed := t.lastLoad, time.Since(t.lastLoad.at)
	if elapsed < loadInterval {
		return last.busy
	}
	writes, err := t.othersWrites(ctx)
	busy := err != nil || (!last.at.IsZero() && float64(writes-last.writes) > busyWrites*elapsed.Seconds())
	t.lastLoad = serverLoad{at: time.Now(), writes: writes, busy: busy}
	return busy
}

// othersWrites reads a counter that any user may read, and that grows when another client writes.
func (t *Table) othersWrites(ctx context.Context) (writes int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	// Ebb only deletes, so MySQL's count leaves it out. PostgreSQL numbers every transaction that writes.
	query := "show global status where variable_name in ('Com_insert', 'Com_update', 'Com_replace')"
	if t.dialect == database.Postgres {
		query = "select txid_snapshot_xmax(txid_current_snapshot())"
		writes = -t.transactions
	}
	counters, err := t.session.All(ctx, query)
	for _, row := range counters {
		n, _ := strconv.ParseInt(row[len(row)-1].Text, 10, 64) // each is a number
		writes += n
	}
	return writes, err
}
