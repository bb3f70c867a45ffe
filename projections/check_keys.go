package projections

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"ebb/eventlog/audit"
	"ebb/eventlog/bulk"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// keySet is a set of keys, as two bits a slot for each key file.
type keySet map[uint64]*[keys.SlotsPerFile / 4]byte

func (s keySet) add(slot uint64, kind keys.Kind) {
	if s[slot/keys.SlotsPerFile] == nil {
		s[slot/keys.SlotsPerFile] = new([keys.SlotsPerFile / 4]byte)
	}
	s[slot/keys.SlotsPerFile][slot%keys.SlotsPerFile/4] |= 1 << (slot%4*2 + uint64(kind))
}

func (s keySet) has(slot uint64, kind keys.Kind) bool {
	bits := s[slot/keys.SlotsPerFile]
	return bits != nil && bits[slot%keys.SlotsPerFile/4]&(1<<(slot%4*2+uint64(kind))) != 0
}

// addMessage adds the keys that a message may have. One that arrived without
// content still has the content key that was made with its row key.
func (s keySet) addMessage(m *event.Message) {
	s.add(m.KeySlot(), keys.Row)
	if m.Dropped == 0 || m.Dropped <= max(m.Received, m.Restored) {
		s.add(m.KeySlot(), keys.Content)
	}
}

func (s keySet) addSelectors(state *event.Checkpoint) {
	for sealed := range selectors(state) {
		s.add(sealed.Slot, keys.Row)
		s.add(sealed.Slot, keys.Content)
	}
	for _, note := range state.Notes {
		s.add(note.Slot, keys.Row)
		s.add(note.Slot, keys.Content)
	}
}

// selectors yields the selector of each hold and each purge, with its name.
func selectors(state *event.Checkpoint) iter.Seq2[event.Sealed, string] {
	return func(yield func(event.Sealed, string) bool) {
		for id, hold := range state.Holds {
			if !yield(hold.Selector, fmt.Sprint("hold ", id)) {
				return
			}
		}
		for _, purge := range state.Purges {
			if !yield(purge.Selector, "an unfinished purge") {
				return
			}
		}
	}
}

// kindOf says which key seals one of a message's blobs.
func kindOf(m *event.Message, b *event.Blob) keys.Kind {
	if b == &m.Row {
		return keys.Row
	}
	return keys.Content
}

// opening is how a row's blobs fared under their keys.
type opening struct {
	row               *Row
	keyless, unopened bool
}

func (s *scratch) openAll(r *Row) (opening, error) {
	o := opening{row: r}
	for b := range r.Blobs() {
		if _, err := s.unsealBlob(r, kindOf(&r.Message, b), *b); keys.IsLost(err) {
			o.keyless = true
		} else if err != nil {
			o.unopened = true
		}
	}
	return o, nil
}

// checkKeys checks that every row opens, and that no other key is left.
func (c *checker) checkKeys(ctx context.Context) error {
	// A damaged log lacks rows and deletions that the file still knows of.
	rows := c.replayed
	if c.logDamaged && c.stored != nil {
		rows = c.stored
	}
	live := keySet{}
	var keyless, unopened audit.Ranges
	for o, err := range bulk.Map(rows.rows(ctx), (*Row).bytes, rows.openAll) {
		if err != nil {
			return err
		}
		c.Messages++
		live.addMessage(&o.row.Message)
		if o.keyless {
			keyless.Add(o.row.ID)
		}
		if o.unopened {
			unopened.Add(o.row.ID)
		}
	}
	if len(keyless) > 0 {
		c.fault(PartKeys, "key-lost", fmt.Errorf("a key is gone or damaged for messages %s", Brief(keyless)))
	}
	if len(unopened) > 0 {
		c.fault(PartLog, "unreadable", fmt.Errorf("what is sealed does not open for messages %s", Brief(unopened)))
	}
	live.addSelectors(&rows.state)
	for name := range rows.state.Notes {
		if _, err := rows.openSlot(rows.state.Notes[name]); err != nil {
			c.fault(PartKeys, "key-lost", fmt.Errorf("the note %s cannot be read: %w", name, err))
		}
	}
	for sealed, name := range selectors(&rows.state) {
		if _, err := rows.Selector(sealed); err != nil {
			c.fault(PartKeys, "key-lost", fmt.Errorf("%s cannot be read: %w", name, err))
		}
	}
	return c.checkLeftovers(ctx, live)
}

func (c *checker) checkLeftovers(ctx context.Context, live keySet) error {
	files, err := c.log.Keys.Files()
	if err != nil {
		return err
	}
	var left audit.Ranges
	extras := 0
	state := &c.replayed.state
	for _, number := range files {
		for key, err := range c.log.Keys.Survey(number) {
			switch {
			case errors.Is(err, keys.ErrDamaged):
				c.fault(PartKeys, "damaged", err)
			case err != nil:
				return err
			case c.logDamaged, live.has(key.Slot, key.Kind), c.pendingErasure.has(key.Slot, key.Kind):
			case key.Slot < state.NextID:
				left.Add(key.Slot)
			case keys.FirstExtra <= key.Slot && key.Slot < state.NextSlot && key.Kind == keys.Row:
				extras++
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if len(left) > 0 {
		c.fault(PartKeys, "key-survives", fmt.Errorf("a key that should be destroyed is still there for messages %s", Brief(left)))
	}
	if extras > 0 {
		c.fault(PartKeys, "key-survives", fmt.Errorf("%d keys of ended holds, purges or restored messages are still there", extras))
	}
	return nil
}
