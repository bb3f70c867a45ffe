// Package memstore owns a retention.Store that lives in memory: the smallest
// one that passes storetest, as a model for writing another.
package memstore

import (
	"context"
	"encoding/binary"
	"iter"
	"slices"
	"sync"
	"time"

	"ebb/archive"
	"ebb/retention"
)

// Store keeps rows by id. The zero Store is empty, and safe for concurrent use.
type Store struct {
	mu sync.Mutex
	// entries[id-1] is nil once that message is deleted.
	entries []*entry
}

type entry struct {
	row     archive.Row
	version uint64
	holds   int
}

func (e *entry) message() retention.Message {
	return retention.Message{
		ID: e.row.ID, Version: e.version, Status: retention.Status(e.row.Status), LastActive: e.row.LastActive,
		ContentDropped: !e.row.ContentDropped.IsZero(), Superseded: !e.row.Superseded.IsZero(),
		Tenant: e.row.Tenant, Clock: e.row.Clock, Deliveries: len(e.row.Deliveries),
	}
}

func (e *entry) held() bool { return e.holds > 0 || e.row.Hold }

func (e *entry) due(q retention.Query) bool {
	return e != nil && e.row.Channel == q.Channel && q.Matches(e.message())
}

// Add stores a row under the next id, which it returns.
func (s *Store) Add(row archive.Row) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	row.ID = uint64(len(s.entries)) + 1
	s.entries = append(s.entries, &entry{row: row})
	return row.ID
}

// Get returns a row, if it is there.
func (s *Store) Get(id uint64) (row archive.Row, found bool) {
	s.with(id, func(e *entry) { row, found = e.row, true })
	return row, found
}

// Touch gives a row a new version.
func (s *Store) Touch(id uint64) { s.with(id, func(e *entry) { e.version++ }) }

// Hold keeps a row until release is called.
func (s *Store) Hold(id uint64) (release func()) {
	s.with(id, func(e *entry) { e.holds++ })
	return sync.OnceFunc(func() { s.with(id, func(e *entry) { e.holds-- }) })
}

func (s *Store) with(id uint64, use func(*entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.find(id); e != nil {
		use(e)
	}
}

func (s *Store) find(id uint64) *entry {
	if id == 0 || id > uint64(len(s.entries)) {
		return nil
	}
	return s.entries[id-1]
}

// CountExpiring implements retention.Store.
func (s *Store) CountExpiring(_ context.Context, q retention.Query) (count retention.Count, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		switch {
		case !e.due(q):
		case e.held():
			count.Held++
		default:
			count.Messages++
			count.Deliveries += len(e.row.Deliveries)
		}
	}
	return count, nil
}

// ListExpiring implements retention.Store. Its cursor is the last id it looked at.
func (s *Store) ListExpiring(_ context.Context, q retention.Query, after retention.Cursor, limit int) (page retention.Page, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last, _ := binary.Uvarint(after)
	end := uint64(len(s.entries))
	for ; last < end && len(page.Due) < limit; last++ {
		switch e := s.entries[last]; {
		case !e.due(q):
		case e.held():
			page.Held++
		default:
			page.Due = append(page.Due, retention.Ref{ID: e.row.ID, Version: e.version})
		}
	}
	page.Next, page.More = binary.AppendUvarint(nil, last), last < end
	return page, nil
}

// ArchiveRows implements retention.Store. It holds no lock while the caller writes.
func (s *Store) ArchiveRows(_ context.Context, refs []retention.Ref) iter.Seq2[archive.Row, error] {
	return func(yield func(archive.Row, error) bool) {
		for _, ref := range refs {
			var row archive.Row
			var current bool
			s.with(ref.ID, func(e *entry) { row, current = e.row, e.version == ref.Version })
			if current && !yield(row, nil) {
				return
			}
		}
	}
}

// ApplyExpiry implements retention.Store.
func (s *Store) ApplyExpiry(_ context.Context, expiry retention.Expiry) (applied retention.Applied, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range expiry.Refs {
		switch e := s.find(ref.ID); {
		case e == nil || e.version != ref.Version:
		case e.held():
			applied.Held++
		case expiry.Step == retention.DropContent:
			e.dropContent()
			applied.Messages++
		default:
			s.entries[ref.ID-1] = nil
			applied.Messages++
			applied.Deliveries += len(e.row.Deliveries)
		}
	}
	return applied, nil
}

func (e *entry) dropContent() {
	r := &e.row
	r.ContentDropped = time.Now()
	r.Body, r.Outputs, r.Meta, r.Fields, r.Error = nil, nil, nil, nil, ""
	// Rows that were handed out share the old slice.
	r.Deliveries = slices.Clone(r.Deliveries)
	for i := range r.Deliveries {
		r.Deliveries[i].Body, r.Deliveries[i].Error = nil, ""
	}
	e.version++
}
