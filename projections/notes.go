package projections

import (
	"slices"
	"strings"

	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// SetNote adds to tx the event that gives a note its value, sealed. See event.Noted.
func SetNote(tx eventlog.Tx, name string, value []byte) error {
	slot, pair, err := tx.NewSlot()
	if err != nil {
		return err
	}
	tx.Add(&event.Noted{Name: name, Value: event.Sealed{Slot: slot, Selector: pair[keys.Row].Seal(nil, slot, value)}})
	return nil
}

func (a *applier) note(e *event.Noted) {
	if old, ok := a.state.Notes[e.Name]; ok {
		a.queueErasure(old.Slot, true)
	}
	delete(a.state.Notes, e.Name)
	if e.Value.Slot != 0 {
		a.state.Notes[e.Name] = e.Value
		a.state.NextSlot = max(a.state.NextSlot, e.Value.Slot+1)
	}
}

// Note returns a note's value as of the last commit, or nil if there is none.
func (s *Store) Note(name string) ([]byte, error) {
	if err := s.Applied(); err != nil {
		return nil, err
	}
	sealed := Look(s, func(c *event.Checkpoint) event.Sealed { return c.Notes[name] })
	if sealed.Slot == 0 {
		return nil, nil
	}
	return s.openSlot(sealed)
}

// NoteNames returns the names that start with prefix, sorted, as of the last commit.
func (s *Store) NoteNames(prefix string) ([]string, error) {
	err := s.Applied()
	names := Look(s, func(c *event.Checkpoint) (names []string) {
		for name := range c.Notes {
			if strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
		return names
	})
	slices.Sort(names)
	return names, err
}

// openSlot opens what is sealed under the row key of a slot of its own.
func (s *Store) openSlot(sealed event.Sealed) ([]byte, error) {
	key, err := s.log.Keys.Get(sealed.Slot, keys.Row)
	if err != nil {
		return nil, err
	}
	return key.Open(sealed.Slot, sealed.Selector)
}
