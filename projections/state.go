package projections

import (
	"maps"
	"slices"

	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// cursor is how far the projections have read. It is written with every flush.
type cursor struct {
	Version  int
	Position event.Position
	// At is the time of the last commit.
	At int64
	// Highest is the highest id that any row has had.
	Highest          uint64
	NextID, NextSlot uint64
	Audit            audit.Head
}

// cloneState returns a copy whose maps can be changed, none of them nil.
func cloneState(c *event.Checkpoint) event.Checkpoint {
	s := *c
	s.NextID, s.NextSlot, s.NextHold = max(s.NextID, 1), max(s.NextSlot, keys.FirstExtra), max(s.NextHold, 1)
	s.Holds, s.Purges, s.Purged, s.Cursors = own(s.Holds), own(s.Purges), own(s.Purged), own(s.Cursors)
	s.Defined, s.Switched, s.Config, s.Files = own(s.Defined), own(s.Switched), own(s.Config), own(s.Files)
	s.Drops = own(s.Drops)
	return s
}

func own[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}

const purgedSpan = 4096

func (a *applier) applyState(e event.Event) {
	state := &a.state
	a.open.stateChanged = true
	switch e := e.(type) {
	case *event.Held:
		state.Holds[e.ID], state.NextHold = *e, max(state.NextHold, e.ID+1)
		state.NextSlot, a.holds = max(state.NextSlot, e.Selector.Slot+1), nil
	case *event.Released:
		if hold, ok := state.Holds[e.ID]; ok {
			a.doom(hold.Selector.Slot, true)
		}
		delete(state.Holds, e.ID)
		a.holds = nil
	case *event.PurgeBegan:
		state.Purges[e.Selector.Slot], state.NextSlot = *e, max(state.NextSlot, e.Selector.Slot+1)
	case *event.PurgeEnded:
		delete(state.Purges, e.Slot)
		a.doom(e.Slot, true)
	case *event.Purged:
		copied := map[uint64]bool{} // copies of the state share the bitmaps
		for _, id := range e.IDs {
			if span := id / purgedSpan; !copied[span] {
				copied[span] = true
				state.Purged[span] = append(slices.Clone(state.Purged[span]), make([]byte, purgedSpan/8-len(state.Purged[span]))...)
			}
			state.Purged[id/purgedSpan][id%purgedSpan/8] |= 1 << (id % 8)
		}
	case *event.DropsAudited:
		if rest := state.Drops[e.Channel]; len(rest) > e.Count {
			state.Drops[e.Channel] = rest[e.Count:]
		} else {
			delete(state.Drops, e.Channel)
		}
	case *event.AuditPruned:
		state.AuditPruned = e.Through
	case *event.Forwarded:
		state.Cursors[e.Name] = e.Through
	case *event.Defined:
		state.Defined[e.Channel] = *e
	case *event.Switched:
		state.Switched[e.Channel] = e.State
	case *event.Configured:
		state.Config = own(e.Files)
	case *event.FileTaken:
		if state.Files[e.Identity] = e.Count; e.Count == 0 {
			delete(state.Files, e.Identity)
		}
	case *event.Swept:
		state.Sweep, state.LastSweep = *e, a.commit.At
		if e.Errors == 0 {
			state.LastGoodSweep = a.commit.At
		}
	case *event.Doubted:
		state.Doubt = *e
	case *event.Checkpoint:
		*state, a.holds = cloneState(e), nil
	}
}

// State returns a copy of all that is not a row or an audit entry, as far as it is applied.
func (s *Store) State() event.Checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cloneState(&s.state)
}

// Look reads the state without copying it. read must keep no map, and call nothing here.
func Look[T any](s *Store, read func(*event.Checkpoint) T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return read(&s.state)
}

// WasPurged reports whether a purge removed the message with this id.
func (s *Store) WasPurged(id uint64) bool {
	bitmap := Look(s, func(c *event.Checkpoint) []byte { return c.Purged[id/purgedSpan] })
	return bitmap != nil && bitmap[id%purgedSpan/8]&(1<<(id%8)) != 0
}

// LastCommit returns the time of the last commit that is applied, or 0.
func (s *Store) LastCommit() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor.At
}

// AuditHead returns the last audit entry that is applied.
func (s *Store) AuditHead() audit.Head {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor.Audit
}
