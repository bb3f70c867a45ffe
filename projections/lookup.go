package projections

import (
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/keys"
)

// Linked yields the rows, as far as applied and newest first, whose key or
// links have a tag: a record's versions, its referrers, or a request.
func (s *Store) Linked(tag keys.Tag) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		s.mu.Lock()
		ids := slices.Clone(s.open.linked[tag])
		if s.flushing != nil {
			ids = append(ids, s.flushing.linked[tag]...)
		}
		ranges := s.keyFilter.ranges(tag)
		s.mu.Unlock()
		slices.Sort(ids)
		slices.Reverse(ids)
		ids = slices.Compact(ids)
		unflushed := ids
		for limit := 1; ; limit = min(16*limit, 1024) {
			for _, id := range ids {
				r, err := s.Row(id)
				if err != nil {
					yield(nil, err)
					return
				}
				if r != nil && r.has(tag) && !yield(r, nil) {
					return
				}
			}
			if len(ranges) == 0 {
				return
			}
			var next uint64
			err := s.view(func(tx *bolt.Tx) error {
				ids, next = nil, 0
				for id := range tagged(tx, tag, ranges[0], false) {
					if !slices.Contains(unflushed, id) {
						ids = append(ids, id)
					}
					if len(ids) == limit {
						next = id
						break
					}
				}
				return nil
			})
			if err != nil {
				yield(nil, err)
				return
			}
			ranges[0].to = next
			if next <= ranges[0].from {
				ranges = ranges[1:]
			}
		}
	}
}

// RecordID tells apart the records of two tenants that have one key.
type RecordID struct{ Key, Tenant keys.Tag }

// CurrentOf returns the version of a record that is not superseded, or nil. That is the tenant's own record
// or else, unless each tenant of the channel has its own keys, that of any tenant.
func (s *Store) CurrentOf(channel string, key, tenant keys.Tag) (*Row, error) {
	var others *Row
	for r, err := range s.Linked(key) {
		switch {
		case err != nil:
			return nil, err
		case r.Superseded != 0:
		case r.Tenant == tenant:
			return r, nil
		case others == nil:
			others = r
		}
	}
	if others == nil || s.Defined(channel).KeyPerTenant {
		return nil, nil
	}
	return others, nil
}
