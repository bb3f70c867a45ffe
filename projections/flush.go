package projections

import (
	"errors"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/crash"
	"ebb/eventlog/event"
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
			go func() { _ = s.rebuildDamaged(err) }()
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
		s.snapshot = snapshot{cursor: s.cursor}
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
	s.flushing = nil
	s.flushed = snap.cursor.Position.Seq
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
