package projections

import (
	"bytes"
	"encoding/binary"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// Every index is a function of the row alone, so a change to a row is the
// difference between its keys before and after.

// class is a clock index: the rows of one channel that one clock may apply to.
type class byte

// A superseded row stays in the index that it was in, where readers pass over it. To take it out would rewrite
// scattered pages for each new version of a record.
const (
	superseded      class = 'b' // by when it was superseded
	doneWithContent class = 'c' // by last activity, as are the next three
	doneDropped     class = 'd'
	failed          class = 'f'
	dropOwed        class = 'o'
	byField         class = 't' // by the rule's field
)

// tagSpan is the ids that share a part of the tag index. New tags then fall in
// a few pages, not all over the file, for one seek a part when reading.
const tagSpan = 1 << 14

func clockPrefix(dst []byte, channel string, c class) []byte {
	return append(append(dst, channel...), 0, byte(c))
}

// appendTime keeps times in order, those before 1970 too.
func appendTime(dst []byte, at int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(at)^1<<63)
}

func queuePrefix(dst []byte, channel, destination string) []byte {
	dst = append(append(dst, channel...), 0)
	return append(append(dst, destination...), 0)
}

func tagPrefix(dst []byte, span uint64, tag keys.Tag) []byte {
	return append(binary.BigEndian.AppendUint64(dst, span), tag[:]...)
}

// edits is the changes to one index in one flush.
type edits struct {
	arena []byte
	list  []edit
}

type edit struct {
	key  []byte
	sign int
}

// add notes the key that was just appended to the arena.
func (e *edits) add(arena []byte, sign int) {
	e.list = append(e.list, edit{arena[len(e.arena):len(arena):len(arena)], sign})
	e.arena = arena
	if cap(arena)-len(arena) < 256 {
		e.arena = make([]byte, 0, 32<<10)
	}
}

func (e *edits) sort() {
	slices.SortFunc(e.list, func(a, b edit) int { return bytes.Compare(a.key, b.key) })
}

// write makes the net change, in key order: bbolt is slow at any other.
func (e *edits) write(b *bolt.Bucket, fill float64) error {
	b.FillPercent = fill
	e.sort()
	for i := 0; i < len(e.list); {
		key := e.list[i].key
		before := false
		after := false
		for ; i < len(e.list) && bytes.Equal(e.list[i].key, key); i++ {
			before = before || e.list[i].sign < 0
			after = after || e.list[i].sign > 0
		}
		var err error
		if after && !before {
			err = b.Put(key, nil)
		} else if before && !after {
			err = b.Delete(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// indexer gathers one flush's changes to the indexes.
type indexer struct {
	clocks, queues, tags edits
	spans                map[spanKey]*span
	totals               map[string]*Totals
	countsOnly           bool
}

func newIndexer() *indexer { return &indexer{spans: map[spanKey]*span{}, totals: map[string]*Totals{}} }

func (x *indexer) change(c *change) {
	sameTags := c.old != nil && c.now != nil && c.old.Tenant == c.now.Tenant && c.old.Key == c.now.Key &&
		slices.Equal(c.old.Tags, c.now.Tags) && slices.Equal(c.old.Links, c.now.Links)
	x.add(c.old, -1, sameTags)
	x.add(c.now, +1, sameTags)
}

// add notes the keys that a row, which may be nil, loses or gains.
func (x *indexer) add(r *Row, sign int, sameTags bool) {
	if r == nil {
		return
	}
	x.count(r, int64(sign))
	if x.countsOnly {
		return
	}
	x.addClocks(r, sign)
	x.addQueues(r, sign)
	if !sameTags {
		x.addTags(r, sign)
	}
	if r.HasFailure() {
		x.addTag(r.ID, failureTag, sign)
	}
}

func (x *indexer) addClocks(r *Row, sign int) {
	add := func(c class, at int64) {
		x.clocks.add(binary.BigEndian.AppendUint64(appendTime(clockPrefix(x.clocks.arena, r.Channel, c), at), r.ID), sign)
	}
	if r.DropOwed {
		add(dropOwed, r.LastActive())
	}
	status := r.Status()
	if r.Superseded != 0 && status != event.Pending {
		add(superseded, r.Superseded)
	}
	switch status {
	case event.Pending:
	case event.Failed:
		add(failed, r.LastActive())
	default:
		if r.Dropped == 0 {
			add(doneWithContent, r.LastActive())
		} else {
			add(doneDropped, r.LastActive())
		}
		if r.HasClock {
			add(byField, r.Clock)
		}
	}
}

func (x *indexer) addQueues(r *Row, sign int) {
	for i := range r.Deliveries {
		if d := &r.Deliveries[i]; d.IsQueued() {
			x.queues.add(Place{d.Order, r.ID, d.N}.append(queuePrefix(x.queues.arena, r.Channel, d.Destination)), sign)
		}
	}
}

func (x *indexer) addTags(r *Row, sign int) {
	for _, tags := range [...][]keys.Tag{{r.Tenant, r.Key}, r.Links, r.Tags} {
		for _, tag := range tags {
			if tag != (keys.Tag{}) {
				x.addTag(r.ID, tag, sign)
			}
		}
	}
}

func (x *indexer) addTag(id uint64, tag keys.Tag, sign int) {
	x.tags.add(binary.BigEndian.AppendUint16(tagPrefix(x.tags.arena, id/tagSpan, tag), uint16(id%tagSpan)), sign)
}

func (x *indexer) write(tx *bolt.Tx) error {
	if err := x.clocks.write(tx.Bucket(clockBucket), 0.95); err != nil {
		return err
	}
	if err := x.queues.write(tx.Bucket(queueBucket), 0.95); err != nil {
		return err
	}
	if err := x.tags.write(tx.Bucket(tagBucket), 0.7); err != nil {
		return err
	}
	return x.writeCounts(tx)
}
