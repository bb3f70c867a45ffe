package engine

import (
	"slices"
	"sync"
	"sync/atomic"

	"ebb/projections"
)

// repeatWindow is how many of the latest messages a new one is compared with.
const repeatWindow = 100_000

// repeats finds a message whose bytes came before on the same channel.
type repeats struct {
	loaded atomic.Bool
	mu     sync.Mutex
	latest map[uint64]uint64 // by print
	prints []uint64          // a ring, by id
}

// load reads the window from the store, the first time it is called.
func (r *repeats) load(store *projections.Store) error {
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
	var seen [][2]uint64
	for row, err := range store.Rows(projections.Filter{Hidden: true}) {
		if err != nil {
			return err
		} else if len(seen) > 0 && row.ID+repeatWindow <= seen[0][1] {
			break
		}
		seen = append(seen, [2]uint64{row.Print, row.ID})
	}
	r.latest, r.prints = make(map[uint64]uint64, len(seen)), make([]uint64, repeatWindow)
	for _, s := range slices.Backward(seen) {
		r.add(s[0], s[1])
	}
	r.loaded.Store(true)
	return nil
}

// see notes a message, and returns the id of the last one like it, or 0.
func (r *repeats) see(print, id uint64) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(print, id)
}

func (r *repeats) add(print, id uint64) (earlier uint64) {
	slot := &r.prints[id%repeatWindow]
	if r.latest[*slot]+repeatWindow <= id {
		delete(r.latest, *slot)
	}
	earlier, r.latest[print], *slot = r.latest[print], id, print
	return earlier
}

// forget drops a message that is gone, so that no later one is said to repeat it.
func (r *repeats) forget(print, id uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest[print] == id {
		delete(r.latest, print)
	}
}
