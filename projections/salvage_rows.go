package projections

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// repairBytes bounds a commit of mended rows.
const repairBytes = 1 << 20

// repairRows commits the difference between what the new log says of each message and the best that is known.
func (s *salvager) repairRows(ctx context.Context) error {
	step := func(mend func(*Row) error) func(*Row) error {
		return func(r *Row) error {
			err := errors.Join(ctx.Err(), mend(r))
			full := len(s.blobs) >= repairBytes || len(s.events) >= 1000
			if err != nil || !full {
				return err
			}
			return s.commit()
		}
	}
	if s.best == s.fresh {
		return s.fresh.eachRow(step(func(r *Row) error { s.keep(r); return nil }))
	}
	err := s.best.eachRow(step(func(r *Row) error {
		logged, err := s.fresh.Row(r.ID)
		switch {
		case err != nil:
			return err
		case logged != nil && reflect.DeepEqual(logged.Message, r.Message):
			s.keep(logged)
		case s.carry(r.Message):
		case logged != nil && logged.Slot == r.Slot:
			s.Reverted.Add(r.ID)
			s.keep(logged)
		default:
			s.Lost.Add(r.ID)
			s.events = append(s.events, &event.Deleted{Channel: r.Channel, IDs: []uint64{r.ID}})
		}
		return nil
	}))
	if err != nil {
		return err
	}
	return s.fresh.eachRow(step(func(r *Row) error {
		known, err := s.best.Row(r.ID)
		if err == nil && known == nil {
			s.delete(r)
		}
		return err
	}))
}

// keep leaves a row as the new log has it, unless its keys show what a lost commit did to it.
func (s *salvager) keep(r *Row) {
	m := r.Message
	rowGone := s.gone(m.KeySlot(), keys.Row)
	contentGone := m.Dropped == 0 && s.gone(m.KeySlot(), keys.Content)
	switch {
	case !s.Blind && (rowGone || contentGone):
		// The old file saw no deletion, so this is damage to a key file, which may yet be put back.
		s.Keyless.Add(m.ID)
	case rowGone:
		s.delete(r)
		return
	case contentGone:
		if m.Status() == event.Pending {
			s.events = append(s.events, &event.GivenUp{ID: m.ID})
		}
		s.events = append(s.events, &event.ContentDropped{IDs: []uint64{m.ID}})
		m.Deliveries = nil
	}
	s.count(&m)
}

func (s *salvager) count(m *event.Message) {
	s.Messages++
	s.live.addMessage(m)
	if m.Status() == event.Pending {
		s.pending[m.Channel] = true
	}
}

func (s *salvager) delete(r *Row) {
	s.Deleted.Add(r.ID)
	s.events = append(s.events, &event.Deleted{Channel: r.Channel, IDs: []uint64{r.ID}})
}

// carry commits a message's whole state, if all of it but error texts still
// opens. What is sealed checks itself, so it may come from a damaged record.
func (s *salvager) carry(m event.Message) bool {
	m.Deliveries = slices.Clone(m.Deliveries)
	dispensable := map[*event.Blob]bool{&m.Error: true}
	for i := range m.Deliveries {
		dispensable[&m.Deliveries[i].Error] = true
	}
	blobs, moved := s.blobs, map[event.Blob]event.Blob{}
	for b := range m.Blobs() {
		if _, ok := moved[*b]; !ok {
			key, keyErr := s.next.Log.Keys.Get(m.KeySlot(), kindOf(&m, b))
			sealed := s.next.Read(*b, func(sealed []byte) bool {
				_, err := key.Open(m.ID, sealed)
				return keyErr == nil && err == nil
			})
			switch {
			case sealed != nil:
				moved[*b] = event.Blob{Off: uint32(len(blobs)), Len: b.Len}
				blobs = append(blobs, sealed...)
			case !dispensable[b]:
				return false
			}
		}
		*b = moved[*b]
	}
	s.blobs = blobs
	s.events = append(s.events, (*event.Carried)(&m))
	s.count(&m)
	return true
}
