package projections

import (
	"errors"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/eventlog/wait"
)

const (
	// Unless a query waits, commits gather for restFactor times as long as the
	// last flush took, within these bounds. So flushing takes a small share of the time.
	minRest, maxRest = 25 * time.Millisecond, 150 * time.Millisecond
	restFactor       = 20
	// maxUnflushed is the rows and entries that may be unflushed before receiving waits.
	maxUnflushed = 16384
)

// flushLoop writes batches to the file until the store closes.
func (s *Store) flushLoop() {
	pause := time.NewTimer(0)
	for {
		select {
		case <-s.dirty:
		case <-s.urgent:
		case <-s.closing:
			return
		}
		began := time.Now()
		err := s.flush()
		pause.Reset(min(max(restFactor*time.Since(began), minRest), maxRest))
		urgent := s.urgent
		if errors.Is(err, errDamaged) {
			go func() { _ = s.heal(err) }()
		}
		if err != nil {
			pause.Reset(time.Second)
			urgent = nil
			wait.Signal(s.dirty)
		}
		select {
		case <-pause.C:
		case <-urgent:
			wait.Signal(s.dirty)
		case <-s.closing:
			return
		}
	}
}

// snapshot is what a flush writes beside its batch.
type snapshot struct {
	cursor cursor
	state  *event.Checkpoint
}

// flush writes all that is applied. A batch that fails is kept for the next try.
func (s *Store) flush() error {
	s.writer.Lock()
	defer s.writer.Unlock()
	s.mu.Lock()
	if s.flushing != nil {
		wait.Signal(s.dirty)
	} else if s.applyErr != nil || s.open.commits == 0 && len(s.open.entries) == 0 {
		s.mu.Unlock()
		return nil
	} else {
		s.flushing, s.open = s.open, newBatch(len(s.open.rows))
		s.cursor.NextID = s.state.NextID
		s.cursor.NextSlot = s.state.NextSlot
		s.snapshot = (snapshot{cursor: s.cursor})
		if s.flushing.stateChanged {
			state := cloneState(&s.state)
			s.snapshot.state = &state
		}
		s.progressed.Broadcast()
	}
	b, snap := s.flushing, s.snapshot
	s.mu.Unlock()

	x, err := s.write(b, snap)
	crash.At("projection")

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.progressed.Broadcast()
	s.flushErr = err
	if err != nil {
		s.tailClean = false
		return err
	}
	s.recent.clear()
	s.flushing, s.flushed = nil, snap.cursor.Position.Seq
	if len(b.pendingErasure) > 0 {
		wait.Signal(s.erasureDue)
	}
	for topic, watchers := range s.watchers {
		totals := x.totals[topic.channel]
		newEntries := topic == auditTopic && len(b.entries) > 0
		if newEntries || totals != nil && totals.touched(topic.destination) {
			for _, c := range watchers {
				wait.Signal(c)
			}
		}
	}
	return nil
}

// touched reports whether a change to the totals involved a destination's queue, or with "" any row.
func (t *Totals) touched(destination string) bool {
	_, ok := t.Queued[destination]
	return ok || destination == ""
}

func (s *Store) write(b *batch, snap snapshot) (x *indexer, err error) {
	defer catchDamage(&err)()
	x = newIndexer()
	x.countsOnly = s.countsOnly
	return x, s.db.Update(func(tx *bolt.Tx) error {
		// A write that failed only in its last flush is there to be read, and may not be on disk.
		var stored cursor
		if err := getValue(tx.Bucket(metaBucket).Get(cursorKey), &stored); err != nil || stored == snap.cursor {
			return errDamaged
		}
		rows := tx.Bucket(rowBucket)
		rows.FillPercent = 0.95
		var arena []byte
		for _, id := range slices.Sorted(maps.Keys(b.rows)) {
			c := b.rows[id]
			x.change(c)
			var err error
			if c.now != nil {
				if cap(arena)-len(arena) < 512 {
					arena = make([]byte, 0, 64<<10)
				}
				arena = c.now.encode(arena[len(arena):])
				err = rows.Put(idKey(id), arena)
			} else if c.old != nil {
				err = rows.Delete(idKey(id))
			}
			if err != nil {
				return err
			}
		}
		if err := errors.Join(x.write(tx), writeEntries(tx, b.entries), writeErasures(tx, b), b.lists.write(tx)); err != nil {
			return err
		}
		meta := tx.Bucket(metaBucket)
		if snap.state != nil {
			if err := errors.Join(pruneEntries(tx, snap.state.AuditPruned), writeState(tx, *snap.state)); err != nil {
				return err
			}
		}
		return putValue(meta, cursorKey, &snap.cursor)
	})
}

// writeErasures notes keys to destroy in the transaction that drops their rows,
// so that a stop cannot come between the two.
func writeErasures(tx *bolt.Tx, b *batch) error {
	if len(b.pendingErasure) == 0 {
		return nil
	}
	pendingErasure := tx.Bucket(erasureBucket)
	serial, err := pendingErasure.NextSequence()
	if err != nil {
		return err
	}
	return putValue(pendingErasure, idKey(serial), new(packErasures(b.pendingErasure)))
}

// packErasures stores each erasure as its slot, with Whole in the lowest bit.
func packErasures(erasures []keys.Erasure) []uint64 {
	packed := make([]uint64, len(erasures))
	for i, e := range erasures {
		packed[i] = e.Slot << 1
		if e.Whole {
			packed[i]++
		}
	}
	return packed
}

func unpackErasures(stored []byte) ([]keys.Erasure, error) {
	var packed []uint64
	err := getValue(stored, &packed)
	erasures := make([]keys.Erasure, len(packed))
	for i, n := range packed {
		erasures[i] = keys.Erasure{Slot: n >> 1, Whole: n&1 == 1}
	}
	return erasures, err
}

// topic is what a watcher waits for: a channel's rows, one of its queues, or audit entries.
type topic struct{ channel, destination string }

var auditTopic = topic{}

// Watch returns a channel that is signalled when a flush changes a channel's
// queue for a destination, or with destination "" any of its rows.
func (s *Store) Watch(channel, destination string) (changed <-chan struct{}, stop func()) {
	t, c := topic{channel, destination}, make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[t] = append(s.watchers[t], c)
	return c, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watchers[t] = slices.DeleteFunc(s.watchers[t], func(other chan struct{}) bool { return other == c })
	}
}

// WatchAudit is Watch for new audit entries.
func (s *Store) WatchAudit() (changed <-chan struct{}, stop func()) { return s.Watch("", "") }
