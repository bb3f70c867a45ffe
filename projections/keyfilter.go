package projections

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/keys"
)

// keyFilter is a Bloom filter that says which parts of the tag index may have a tag. Without it, finding a record,
// or learning that its key is new, costs one seek in each part.
type keyFilter struct {
	words []uint64
	// spans is the numbers of the parts that have tags, in order.
	spans []uint64
	room  int // tags that can be added before it must be made again
}

// placeInFilter picks a word, and five bits in it, by a tag's own bits, since tags are hashes already.
// The word is that of span 0. Those of later spans follow it, so that a lookup reads neighbours.
func placeInFilter(tag keys.Tag) (word, mask uint64) {
	for _, b := range tag[7:] {
		mask |= 1 << (b % 64)
	}
	return binary.LittleEndian.Uint64(tag[:]), mask
}

func (f *keyFilter) word(n uint64) *uint64 { return &f.words[n&uint64(len(f.words)-1)] }

func (f *keyFilter) add(tag keys.Tag, span uint64) {
	if f.words == nil {
		return
	}
	if i, known := slices.BinarySearch(f.spans, span); !known {
		f.spans = slices.Insert(f.spans, i, span)
	}
	first, mask := placeInFilter(tag)
	*f.word(first + span) |= mask
	f.room--
}

// ranges returns the ids that may have a tag, highest first. That is all of them until the filter is made.
func (f *keyFilter) ranges(tag keys.Tag) (found []idRange) {
	if f.words == nil {
		return []idRange{{0, math.MaxUint64}}
	}
	first, mask := placeInFilter(tag)
	for _, span := range slices.Backward(f.spans) {
		if *f.word(first + span)&mask == mask {
			found = append(found, idRange{span * tagSpan, (span + 1) * tagSpan})
		}
	}
	return found
}

// ExpectLookups says that n tags are about to be looked up. Once that has cost
// about as much as reading the index, it builds the filter that makes a lookup quick.
func (s *Store) ExpectLookups(n int) error {
	s.mu.Lock()
	s.lookups += n
	worth := (s.keyFilter.words == nil || s.keyFilter.room < 0) && s.lookups > 1024
	s.mu.Unlock()
	if !worth {
		return nil
	}
	totals, err := s.Totals()
	if err != nil {
		return err
	}
	rows := maxUnflushed
	for _, t := range totals {
		rows += int(t.Rows)
	}
	// With the writer held nothing moves from the batches to the file, so the two cover every tag.
	s.writer.Lock()
	defer s.writer.Unlock()
	filter := keyFilter{words: make([]uint64, 1<<bits.Len(uint(rows)))}
	err = s.viewOnce(func(tx *bolt.Tx) error {
		return tx.Bucket(tagBucket).ForEach(func(k, _ []byte) error {
			filter.add(keys.Tag(k[8:]), binary.BigEndian.Uint64(k))
			return nil
		})
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookups = 0
	if err != nil {
		return nil // lookups go on without it, and meet the damage themselves
	}
	for _, b := range [...]*batch{s.open, s.flushing} {
		if b != nil {
			for tag, ids := range b.linked {
				for _, id := range ids {
					filter.add(tag, id/tagSpan)
				}
			}
		}
	}
	filter.room = 2 * len(filter.words)
	s.keyFilter = filter
	return nil
}
