package projections

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// Every index is a function of the rows. So a check holds a file's indexes against its own rows, and only the rows
// against the log. The two run side by side, and the replay need not build indexes.

// keySum stands for a set of keys, whatever their order.
type keySum struct {
	seed maphash.Seed
	sum  uint64
}

// take adds the keys that one row has in an index, and empties the list.
func (s *keySum) take(e *edits) {
	e.sort()
	for _, edit := range slices.CompactFunc(e.list, func(a, b edit) bool { return bytes.Equal(a.key, b.key) }) {
		s.sum += maphash.Bytes(s.seed, edit.key)
	}
	e.list = e.list[:0]
}

// matches reports whether a bucket has just those keys. It also looks each up, since a scan passes over the keys
// in branch pages.
func (s *keySum) matches(bucket *bolt.Bucket) bool {
	scan, lookup := bucket.Cursor(), bucket.Cursor()
	var sum uint64
	var last []byte
	for k, v := scan.First(); k != nil; k, v = scan.Next() {
		found, _ := lookup.Seek(k)
		if !bytes.Equal(found, k) || bytes.Compare(last, k) >= 0 || len(v) > 0 {
			return false
		}
		sum += maphash.Bytes(s.seed, k)
		last = k
	}
	return sum == s.sum
}

// wrongIndexes returns the names of the buckets that do not follow from the file's own rows and entries.
func (s *scratch) wrongIndexes(ctx context.Context) (names []string, err error) {
	seed := maphash.MakeSeed()
	clocks, queues, tags := keySum{seed: seed}, keySum{seed: seed}, keySum{seed: seed}
	x := newIndexer()
	var highest uint64
	err = s.eachRow(func(r *Row) error {
		highest = r.ID
		x.change(&change{now: r})
		clocks.take(&x.clocks)
		queues.take(&x.queues)
		tags.take(&x.tags)
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	rowSpans := map[string]*span{}
	for key, s := range x.spans {
		rowSpans[string(key.encode())] = s
	}
	entrySpans := map[string]*span{}
	err = s.each(entryBucket, func(k, v []byte) error {
		e, _ := storedEntry(numberAt(k), v) // the audit log's own check names a bad one
		tally(entrySpans, string(idKey(e.ID/entrySpan)), e.At.UnixMilli(), 1)
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = s.viewOnce(func(tx *bolt.Tx) error {
		note := func(bucket []byte, right bool) {
			if !right {
				names = append(names, string(bucket))
			}
		}
		note(clockBucket, clocks.matches(tx.Bucket(clockBucket)))
		note(queueBucket, queues.matches(tx.Bucket(queueBucket)))
		note(tagBucket, tags.matches(tx.Bucket(tagBucket)))
		note(spanBucket, covers(tx.Bucket(spanBucket), rowSpans))
		note(entrySpanBucket, covers(tx.Bucket(entrySpanBucket), entrySpans))
		note(metaBucket, highest <= s.cursor.Highest)
		return nil
	})
	return names, err
}

// covers reports whether each summary has its span's count and takes in its
// times. It may be wider, since it does not narrow when a row goes.
func covers(summaries *bolt.Bucket, spans map[string]*span) bool {
	found := 0
	err := summaries.ForEach(func(k, v []byte) error {
		got, want := decodeSpan(v), spans[string(k)]
		found++
		if want == nil || got.count != want.count || got.first > want.first || got.last < want.last {
			return errDamaged
		}
		return nil
	})
	return err == nil && found == len(spans)
}
