package projections

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog"
	"ebb/eventlog/crash"
	"ebb/eventlog/keys"
	"ebb/eventlog/wait"
)

const (
	// eraseEvery gathers the erasures that nobody waits for, such as drops after delivery.
	eraseEvery = time.Second
	// shrinkAbove is the free space below which the file is not worth writing anew.
	shrinkAbove = 4 << 20
)

func (s *Store) eraseLoop() {
	for {
		select {
		case <-s.erasureDue:
		case <-s.closing:
			return
		}
		select {
		case <-time.After(eraseEvery):
		case <-s.closing:
			return
		}
		if err := s.erase(false); err != nil {
			s.options.Log.Error("keys are still to be destroyed", "error", err)
			wait.Signal(s.erasureDue)
		}
	}
}

// Erase returns once nothing in the data folder opens, or tags, what the
// commits so far removed. It also gives back the file's space if most is free.
func (s *Store) Erase() error {
	if err := s.Flushed(); err != nil {
		return err
	}
	return s.erase(true)
}

// HoldErasure keeps every key in place until release is called.
func (s *Store) HoldErasure() (release func()) {
	s.erasing.Lock()
	return s.erasing.Unlock
}

// erase destroys the keys that wait for erasure, then clears the pages that held their rows,
// and only then strikes them off the list: a stop repeats the work.
func (s *Store) erase(mayShrink bool) (err error) {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	var lists [][]keys.Erasure
	var serials [][]byte
	var from *bolt.DB
	err = s.view(func(tx *bolt.Tx) error {
		lists, serials, from = nil, nil, tx.DB()
		return tx.Bucket(erasureBucket).ForEach(func(k, v []byte) (err error) {
			var list []keys.Erasure
			if from != s.destroyed.in || bytes.Compare(k, s.destroyed.through) > 0 {
				list, err = unpackErasures(v)
			}
			lists = append(lists, list)
			serials = append(serials, bytes.Clone(k))
			return err
		})
	})
	if err != nil || len(serials) == 0 && !mayShrink {
		return err
	}
	destroyed, err := s.destroy(lists)
	if err != nil {
		return err
	}
	if destroyed > 0 {
		s.destroyed.in = from
		s.destroyed.through = serials[destroyed-1]
	}
	// Bulk work frees pages faster than they can be cleared, and ends with an Erase of its own.
	if busy := s.bulk.Swap(false); busy && !mayShrink {
		wait.Signal(s.erasureDue)
		return nil
	}

	s.writer.Lock()
	defer s.writer.Unlock()
	rebuilt := from != s.db // meanwhile, and so with a list of its own
	// A shrink that fails, for want of space, leaves the pages to be cleared in place.
	shrunk := mayShrink && s.mostlyFree() && s.shrink() == nil
	if !shrunk && len(serials) > 0 {
		if err := s.scrub(); err != nil {
			return err
		}
	}
	if destroyed == 0 || rebuilt {
		return nil
	}
	crash.At("projection.scrubbed")
	defer catchDamage(&err)()
	return s.db.Update(func(tx *bolt.Tx) (err error) {
		for _, serial := range serials[:destroyed] {
			err = errors.Join(err, tx.Bucket(erasureBucket).Delete(serial))
		}
		return err
	})
}

// destroy returns how many of the lists, from the first on, have no key left.
// With no list it still goes on with an erasure that is pending on a cluster.
func (s *Store) destroy(lists [][]keys.Erasure) (int, error) {
	if !s.log.Standby() {
		return len(lists), s.log.Keys.Destroy(slices.Concat(lists...))
	}
	// A standby can only see that the active node has destroyed them. Under load it never has the newest yet.
	for i, list := range lists {
		if err := s.log.Keys.Destroy(list); errors.Is(err, eventlog.ErrStandby) {
			wait.Signal(s.erasureDue)
			return i, nil
		} else if err != nil {
			return i, err
		}
	}
	return len(lists), nil
}

func (s *Store) mostlyFree() bool {
	stats := s.db.Stats()
	free := int64(stats.FreePageN+stats.PendingPageN) * int64(os.Getpagesize())
	info, err := os.Stat(s.path)
	return err == nil && free > shrinkAbove && free > info.Size()/2
}

// shrink copies what is live to a new file. The caller holds writer.
func (s *Store) shrink() (err error) {
	scratch, err := openFile(s.scratchPath(), true)
	if err != nil {
		return err
	}
	err = func() (err error) {
		defer catchDamage(&err)()
		return bolt.Compact(scratch, s.db, 4<<20)
	}()
	if err != nil {
		return errors.Join(err, scratch.Close(), os.Remove(s.scratchPath()))
	}
	crash.At("projection.shrunk")
	return s.adopt(scratch)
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
