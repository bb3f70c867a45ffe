package projections

import (
	"fmt"
	"maps"
	"reflect"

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
	s.NextID = max(s.NextID, 1)
	s.NextSlot = max(s.NextSlot, keys.FirstExtra)
	s.NextHold = max(s.NextHold, 1)
	for _, field := range reflect.ValueOf(&s).Elem().Fields() {
		if field.Kind() == reflect.Map {
			field.Set(cloneMapValue(field))
		}
	}
	return s
}

func cloneMapValue(m reflect.Value) reflect.Value {
	clone := reflect.MakeMapWithSize(m.Type(), m.Len())
	key := reflect.New(m.Type().Key()).Elem()
	value := reflect.New(m.Type().Elem()).Elem()
	for entries := m.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		value.SetIterValue(entries)
		clone.SetMapIndex(key, value)
	}
	return clone
}

func cloneMap[K comparable, V any](m map[K]V) map[K]V {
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
		state.Holds[e.ID] = *e
		state.NextHold = max(state.NextHold, e.ID+1)
		state.NextSlot = max(state.NextSlot, e.Selector.Slot+1)
		a.holds = nil
	case *event.Released:
		if hold, ok := state.Holds[e.ID]; ok {
			a.queueErasure(hold.Selector.Slot, true)
		}
		delete(state.Holds, e.ID)
		delete(state.MissingHolds, e.ID)
		a.holds = nil
	case *event.PurgeBegan:
		state.Purges[e.Selector.Slot] = *e
		state.NextSlot = max(state.NextSlot, e.Selector.Slot+1)
	case *event.PurgeEnded:
		if e.Lost != 0 {
			delete(state.LostPurges, e.Lost)
			break
		}
		delete(state.Purges, e.Slot)
		a.queueErasure(e.Slot, true)
	case *event.PurgeReopened:
		state.LostPurges[e.Entry] = e.Purge
	case *event.RowsNumbered:
		state.NextRow = max(state.NextRow, e.Next)
	case *event.Noted:
		a.note(e)
	case *event.Purged:
		copied := map[uint64]bool{} // copies of the state share the bitmaps
		for _, id := range e.IDs {
			if span := id / purgedSpan; !copied[span] {
				copied[span] = true
				bitmap := make([]byte, purgedSpan/8)
				copy(bitmap, state.Purged[span])
				state.Purged[span] = bitmap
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
		// No message has slot 0. An erasure also clears the free pages, which will hold the entries.
		a.queueErasure(0, false)
	case *event.Forwarded:
		state.Cursors[e.Name] = e.Through
	case *event.Defined:
		if _, known := state.Defined[e.Channel]; !known {
			a.open.lists.day(e.Channel, "", a.commit.At).Began = a.commit.At
		}
		state.Defined[e.Channel] = *e
		a.holds = nil // they are filed by their values in each zone
	case *event.RulesAdopted:
		maps.Copy(state.Rules, e.Rules)
	case *event.Switched:
		state.Switched[e.Key()] = e.State
	case *event.Configured:
		state.Config = cloneMap(e.Files)
	case *event.FileTaken:
		state.Files[e.Identity] = e.Count
		if e.Count == 0 {
			delete(state.Files, e.Identity)
		}
	case *event.Swept:
		state.Sweep, state.LastSweep = *e, a.commit.At
		if e.Errors == 0 {
			state.LastGoodSweep = a.commit.At
		}
	case *event.TenantClosed:
		if _, closed := state.Closed[e.Tag]; !closed {
			state.Closed[e.Tag] = *e
		}
	case *event.TenantRefused:
		if closed, ok := state.Closed[e.Tag]; ok {
			closed.Refused += e.Count
			state.Closed[e.Tag] = closed
		}
	case *event.TenantReopened:
		delete(state.Closed, e.Tag)
	case *event.SweepsSuspended:
		state.Suspension = *e
	case *event.Checkpoint:
		*state = cloneState(e)
		a.holds = nil
		a.replaceLists()
	default:
		if !a.applyInventory(e) {
			a.fail(fmt.Errorf("nothing applies the event %T", e))
		}
	}
}
