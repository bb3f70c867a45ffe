package receive

import (
	"slices"
	"sync"
	"sync/atomic"

	"ebb/projections"
)

// duplicateWindow is how many of the latest messages a new one is compared with.
const duplicateWindow = 100_000

// duplicateIndex finds a message whose bytes came before on the same channel.
type duplicateIndex struct {
	loaded       atomic.Bool
	mu           sync.Mutex
	latest       map[uint64]uint64 // by fingerprint
	fingerprints []uint64          // a ring, by id
}

// load reads the window from the store, the first time it is called.
func (r *duplicateIndex) load(store *projections.Store) error {
	if r.loaded.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loaded.Load() {
		return nil
	}
	if err := store.Flushed(); err != nil {
		return err
	}
	type message struct{ fingerprint, id uint64 }
	var seen []message // newest first
	for row, err := range store.Rows(projections.Filter{Hidden: true}) {
		if err != nil {
			return err
		} else if len(seen) > 0 && row.ID+duplicateWindow <= seen[0].id {
			break
		}
		seen = append(seen, message{row.Fingerprint, row.ID})
	}
	r.latest = make(map[uint64]uint64, len(seen))
	r.fingerprints = make([]uint64, duplicateWindow)
	for _, s := range slices.Backward(seen) {
		r.add(s.fingerprint, s.id)
	}
	r.loaded.Store(true)
	return nil
}

// see notes a message, and returns the id of the last one like it, or 0.
func (r *duplicateIndex) see(fingerprint, id uint64) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(fingerprint, id)
}

func (r *duplicateIndex) add(fingerprint, id uint64) (earlier uint64) {
	slot := &r.fingerprints[id%duplicateWindow]
	if r.latest[*slot]+duplicateWindow <= id {
		delete(r.latest, *slot)
	}
	earlier = r.latest[fingerprint]
	r.latest[fingerprint] = id
	*slot = fingerprint
	return earlier
}

// forget drops a message that is gone, so that no later one is said to repeat it.
func (r *duplicateIndex) forget(fingerprint, id uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest[fingerprint] == id {
		delete(r.latest, fingerprint)
	}
}

// LoadDuplicates reads the latest messages' fingerprints, unless that is done.
func (r *Receiver) LoadDuplicates() error { return r.duplicates.load(r.Store) }

// ForgetDeleted keeps later messages from being called duplicates of rows that are gone.
func (r *Receiver) ForgetDeleted(rows []*projections.Row) {
	for _, row := range rows {
		r.duplicates.forget(row.Fingerprint, row.ID)
	}
}
