package projections

import (
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// A row is also filed by its deliveries. Each span has a summary for each destination, and a row with a failure has a
// tag. So a list by a delivery's status reads only the spans that hold one, and of those only the failed rows.

// pendingAndFailed stands in a summary for the status of a pending row that also has a failure. It is listed as both.
const pendingAndFailed event.Status = 254

// failureTag is in the tag index for each row that has a failure. No keyed hash gives it.
var failureTag = keys.Tag{len(keys.Tag{}) - 1: 1}

// statusSet has a bit for each status. In a destination's summary it takes the place of the row's status.
type statusSet uint8

func setOf(statuses ...event.Status) (set statusSet) {
	for _, status := range statuses {
		set |= 1 << status
	}
	return set
}

// HasFailure reports whether the message, or any of its current deliveries, has failed.
func (r *Row) HasFailure() bool {
	for i := range r.Deliveries {
		if d := &r.Deliveries[i]; d.IsFailed() {
			return true
		}
	}
	return r.Outcome == event.Failed
}

// statusesAt returns the statuses of the current deliveries to a destination. What a dry run held back is stored.
func (r *Row) statusesAt(destination string) (set statusSet) {
	for i := range r.Deliveries {
		d := &r.Deliveries[i]
		switch {
		case d.Replaced || d.Destination != destination:
		case d.Status == event.DryRun:
			set |= setOf(event.Stored)
		default:
			set |= setOf(d.Status)
		}
	}
	return set
}

// spanKeys yields the summaries that count the row: its channel's, and one for each destination.
func (r *Row) spanKeys() iter.Seq[spanKey] {
	return func(yield func(spanKey) bool) {
		key := spanKey{span: r.ID / spanSize, status: r.listedAs(), channel: r.Channel}
		if !yield(key) || key.status == hiddenStatus {
			return
		}
		done := make([]string, 0, 8)
		for i := range r.Deliveries {
			d := &r.Deliveries[i]
			if d.Replaced || slices.Contains(done, d.Destination) {
				continue
			}
			done = append(done, d.Destination)
			key.destination, key.status = d.Destination, event.Status(r.statusesAt(d.Destination))
			if !yield(key) {
				return
			}
		}
	}
}

func (f *Filter) hasDeliveries(set statusSet) bool {
	return set != 0 && (f.Statuses == nil || set&setOf(f.Statuses...) != 0)
}

func (f *Filter) onlyFailures() bool { return len(f.Statuses) == 1 && f.Statuses[0] == event.Failed }

// byTag yields the stored rows in a range that have a tag.
func (f *Filter) byTag(tx *bolt.Tx, tag keys.Tag, ids idRange) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		rows := tx.Bucket(rowBucket)
		for id := range tagged(tx, tag, ids, f.OldestFirst) {
			if !yield(id, rows.Get(idKey(id))) {
				return
			}
		}
	}
}
