package projections

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/retention"
)

// Row returns a message as far as it is applied, or nil.
func (s *Store) Row(id uint64) (*Row, error) {
	rows, err := s.RowsByID([]uint64{id})
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// AppliedRow is Row once every commit that has returned is applied.
func (s *Store) AppliedRow(id uint64) (*Row, error) {
	if err := s.Applied(); err != nil {
		return nil, err
	}
	return s.Row(id)
}

// RowsByID is Row for several. An absent one is nil.
func (s *Store) RowsByID(ids []uint64) ([]*Row, error) {
	rows := make([]*Row, len(ids))
	var rest []int
	s.mu.Lock()
	for i, id := range ids {
		var ok bool
		if rows[i], ok = s.inMemory(id); !ok {
			rest = append(rest, i)
		}
	}
	generation := s.recent.generation
	s.mu.Unlock()
	if len(rest) == 0 {
		return rows, nil
	}
	err := s.view(func(tx *bolt.Tx) (err error) {
		bucket := tx.Bucket(rowBucket)
		for _, i := range rest {
			if rows[i], err = readRow(bucket, ids[i]); err != nil {
				return err
			}
		}
		return nil
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range rest {
		s.recent.keep(rows[i], generation)
	}
	return rows, err
}

// Filter picks rows. All that is set must match.
type Filter struct {
	// Channels, unless nil, is the channels to look in.
	Channels []string
	// Statuses, unless nil, is the statuses to look for.
	Statuses []event.Status
	// Destination, if set, picks the rows with a current delivery to it. Statuses are then those of that delivery.
	Destination string
	// Since and Until bound the time of receipt; both ends are included.
	Since, Until int64
	// Tags must all be on the row. The first should be the rarest.
	Tags []keys.Tag
	// Before leaves out this id and those above it.
	Before uint64
	// Hidden includes the superseded versions of records.
	Hidden      bool
	OldestFirst bool
}

func (f *Filter) during(first, last int64) bool {
	return (f.Since == 0 || last >= f.Since) && (f.Until == 0 || first <= f.Until)
}

func (f *Filter) inChannel(channel []byte) bool {
	return f.Channels == nil || slices.ContainsFunc(f.Channels, func(c string) bool { return c == string(channel) })
}

func (f *Filter) hasStatus(status event.Status) bool {
	if status == hiddenStatus {
		return f.Hidden && f.Statuses == nil
	}
	if status == pendingAndFailed {
		return f.hasStatus(event.Pending) || f.hasStatus(event.Failed)
	}
	return f.Statuses == nil || slices.Contains(f.Statuses, status)
}

// hasRow tests a row's status, or that of its deliveries to the filter's destination.
func (f *Filter) hasRow(r *Row) bool {
	if f.Destination == "" {
		return f.hasStatus(r.listedAs())
	}
	return !r.Hidden() && f.hasDeliveries(r.statusesAt(f.Destination))
}

// hasSummary is hasRow for the key of a summary, and also tests the channel.
func (f *Filter) hasSummary(key []byte) bool {
	channel, destination, _ := bytes.Cut(key[9:], []byte{0})
	if string(destination) != f.Destination || !f.inChannel(channel) {
		return false
	}
	if f.Destination == "" {
		return f.hasStatus(event.Status(key[8]))
	}
	return f.hasDeliveries(statusSet(key[8]))
}

// take decodes a stored row if it matches.
func (f *Filter) take(id uint64, data []byte) (*Row, error) {
	if data == nil {
		return nil, errDamaged // an index names it
	}
	if channel, received := peek(data); !f.inChannel(channel) || !f.during(received, received) {
		return nil, nil
	}
	r, err := decodeRow(id, data)
	if err != nil {
		return nil, err
	}
	if !f.hasRow(r) || slices.ContainsFunc(f.Tags, func(t keys.Tag) bool { return !r.has(t) }) {
		return nil, nil
	}
	return r, nil
}

// Rows yields the flushed rows that match, newest first unless asked otherwise.
// It reads a range of ids at a time, and holds nothing while the caller works.
func (s *Store) Rows(f Filter) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		left := idRange{0, math.MaxUint64}
		if f.Before != 0 {
			left.to = f.Before
		}
		for limit := 64; left.from < left.to; limit = min(4*limit, 1024) {
			var page []*Row
			var rest idRange
			err := s.view(func(tx *bolt.Tx) (err error) {
				page, rest, err = f.page(tx, left, limit)
				return err
			})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, r := range page {
				if !yield(r, nil) {
					return
				}
			}
			left = rest
		}
	}
}

// idRange is the ids from from up to, but not including, to.
type idRange struct{ from, to uint64 }

// page returns up to limit rows from one end of a range, and what is left of it.
func (f *Filter) page(tx *bolt.Tx, left idRange, limit int) (page []*Row, rest idRange, err error) {
	candidates := f.scanned(tx, left)
	if len(f.Tags) > 0 {
		candidates = f.byTag(tx, f.Tags[0], left)
	}
	for id, data := range candidates {
		r, err := f.take(id, data)
		if err != nil {
			return nil, rest, err
		} else if r == nil {
			continue
		}
		page = append(page, r)
		if len(page) == limit && f.OldestFirst {
			return page, idRange{id + 1, left.to}, nil
		} else if len(page) == limit {
			return page, idRange{left.from, id}, nil
		}
	}
	return page, idRange{}, nil
}

// summaries yields each summary in a range that the filter could match, with its span's number.
func (f *Filter) summaries(tx *bolt.Tx, ids idRange) iter.Seq2[uint64, span] {
	return func(yield func(uint64, span) bool) {
		low := idKey(ids.from / spanSize)
		high := idKey((ids.to-1)/spanSize + 1)
		for k, v := range walk(tx.Bucket(spanBucket).Cursor(), low, high, f.OldestFirst) {
			if !f.hasSummary(k) {
				continue
			}
			if s := decodeSpan(v); f.during(s.first, s.last) && !yield(binary.BigEndian.Uint64(k), s) {
				return
			}
		}
	}
}

// scanned yields the stored rows of each span that could hold a match.
func (f *Filter) scanned(tx *bolt.Tx, ids idRange) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		rows := tx.Bucket(rowBucket).Cursor()
		done := uint64(math.MaxUint64)
		for n := range f.summaries(tx, ids) {
			if n == done {
				continue
			}
			done = n
			within := idRange{max(ids.from, n*spanSize), min(ids.to, (n+1)*spanSize)}
			if f.onlyFailures() {
				for id, data := range f.byTag(tx, failureTag, within) {
					if !yield(id, data) {
						return
					}
				}
				continue
			}
			for k, v := range walk(rows, idKey(within.from), idKey(within.to), f.OldestFirst) {
				if !yield(binary.BigEndian.Uint64(k), v) {
					return
				}
			}
		}
	}
}

// tagged yields the ids in a range that have a tag. It seeks once in each span that has rows: the key
// at which a seek ends names the next such span, so a gap in the ids costs nothing.
func tagged(tx *bolt.Tx, tag keys.Tag, ids idRange, rising bool) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		c := tx.Bucket(tagBucket).Cursor()
		low, high := ids.from/tagSpan, (ids.to-1)/tagSpan
		n, step := high, c.Prev
		if rising {
			n, step = low, c.Next
		}
		var from, to, k []byte
		for low <= n && n <= high {
			base := n * tagSpan
			from = binary.BigEndian.AppendUint16(tagPrefix(from[:0], n, tag), uint16(max(ids.from, base)-base))
			to = binary.BigEndian.AppendUint16(tagPrefix(to[:0], n, tag), uint16(min(ids.to-base, tagSpan)))
			if rising {
				k, _ = c.Seek(from)
			} else {
				k, _ = seekBelow(c, to)
			}
			for ; k != nil && bytes.Compare(from, k) <= 0 && bytes.Compare(k, to) < 0; k, _ = step() {
				if !yield(base + uint64(binary.BigEndian.Uint16(k[len(k)-2:]))) {
					return
				}
			}
			switch {
			case k == nil, !rising && n == 0:
				return
			case rising:
				n = max(n+1, binary.BigEndian.Uint64(k))
			default:
				n = min(n-1, binary.BigEndian.Uint64(k))
			}
		}
	}
}

// Count returns how many flushed rows match. Without tags it reads only the
// spans that a bound cuts through.
func (s *Store) Count(f Filter) (count int64, err error) {
	if len(f.Tags) > 0 {
		for _, err := range s.Rows(f) {
			if err != nil {
				return 0, err
			}
			count++
		}
		return count, nil
	}
	ids := idRange{0, math.MaxUint64}
	if f.Before != 0 {
		ids.to = f.Before
	}
	err = s.view(func(tx *bolt.Tx) error {
		whole, cut := map[uint64]int64{}, map[uint64]bool{}
		for n, s := range f.summaries(tx, ids) {
			whole[n] += s.count
			cut[n] = cut[n] || !f.during(s.first, s.first) || !f.during(s.last, s.last) || (n+1)*spanSize > ids.to
		}
		count = 0
		for n, rows := range whole {
			if cut[n] {
				page, _, err := f.page(tx, idRange{n * spanSize, min(ids.to, (n+1)*spanSize)}, -1)
				if err != nil {
					return err
				}
				rows = int64(len(page))
			}
			count += rows
		}
		return nil
	})
	return count, err
}

// Unchanged returns the rows that are still at the versions named.
func (s *Store) Unchanged(refs []retention.Ref) ([]*Row, error) {
	ids := make([]uint64, len(refs))
	for i, ref := range refs {
		ids[i] = ref.ID
	}
	rows, err := s.RowsByID(ids)
	same := rows[:0]
	for i, r := range rows {
		if r != nil && r.Version == refs[i].Version {
			same = append(same, r)
		}
	}
	return same, err
}
