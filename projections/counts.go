package projections

import (
	"encoding/binary"
	"maps"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// Totals counts one channel's rows.
type Totals struct {
	// ByStatus leaves out hidden rows, which Hidden counts.
	ByStatus [event.DryRun]int64
	Hidden   int64
	Rows     int64
	// PartlyFailed is the pending rows that also have a failure.
	PartlyFailed int64

	Dropped, Unparsed, Unreadable int64
	// Untenanted is the rows with no tenant.
	Untenanted int64
	// HeldRecords is the current versions whose own hold field is true.
	HeldRecords int64
	// Unclocked is the done, current rows with no time in the rule's field.
	Unclocked int64
	// DryRun is the deliveries that a dry run held back, and that are neither replayed nor cleared.
	DryRun int64
	// Bytes is what the rows need of the log, and Size their bodies as received.
	Bytes, Size int64
	// Queued is the deliveries that wait, by destination.
	Queued map[string]int64
	// Failed is the deliveries that have failed, and are neither replayed nor cleared, by destination.
	Failed map[string]int64
}

func (t *Totals) add(o *Totals) {
	for i, n := range o.ByStatus {
		t.ByStatus[i] += n
	}
	t.Hidden += o.Hidden
	t.Rows += o.Rows
	t.Dropped += o.Dropped
	t.Unparsed += o.Unparsed
	t.Unreadable += o.Unreadable
	t.Unclocked += o.Unclocked
	t.DryRun += o.DryRun
	t.Bytes += o.Bytes
	t.Size += o.Size
	t.Untenanted += o.Untenanted
	t.HeldRecords += o.HeldRecords
	t.PartlyFailed += o.PartlyFailed
	t.Queued = addCounts(t.Queued, o.Queued)
	t.Failed = addCounts(t.Failed, o.Failed)
}

func addCounts(a, b map[string]int64) map[string]int64 {
	sum := cloneMap(a)
	for name, n := range b {
		sum[name] += n
	}
	maps.DeleteFunc(sum, func(_ string, n int64) bool { return n == 0 })
	return sum
}

// spanSize is the ids that share a summary. A list or a count reads the
// summaries, and then only the spans that can match.
const spanSize = 1 << 12

// hiddenStatus stands in a summary for the status of a hidden row.
const hiddenStatus event.Status = 255

type spanKey struct {
	span    uint64
	status  event.Status
	channel string
	// destination is "" in the summary of a channel's rows. With one, status is a statusSet.
	destination string
}

func (k spanKey) encode() []byte {
	return append(append(idKey(k.span), byte(k.status)), k.channel+"\x00"+k.destination...)
}

// span is how many rows there are, and bounds on when they were received.
type span struct{ count, first, last int64 }

func decodeSpan(v []byte) span {
	at := func(i int) int64 { return int64(binary.BigEndian.Uint64(v[8*i:])) }
	return span{at(0), at(1), at(2)}
}

// merge adds s to what a bucket holds under key.
func (s span) merge(b *bolt.Bucket, key []byte) error {
	if v := b.Get(key); v != nil {
		old := decodeSpan(v)
		s = span{s.count + old.count, min(s.first, old.first), max(s.last, old.last)}
	}
	if s.count == 0 {
		return b.Delete(key)
	}
	v := make([]byte, 0, 24)
	for _, n := range [...]int64{s.count, s.first, s.last} {
		v = binary.BigEndian.AppendUint64(v, uint64(n))
	}
	return b.Put(key, v)
}

func tally[K comparable](spans map[K]*span, key K, at, sign int64) {
	if s := spans[key]; s != nil {
		s.count += sign
		s.first = min(s.first, at)
		s.last = max(s.last, at)
	} else {
		spans[key] = &span{sign, at, at}
	}
}

func (x *indexer) count(r *Row, sign int64) {
	t := x.totals[r.Channel]
	if t == nil {
		t = &Totals{Queued: map[string]int64{}, Failed: map[string]int64{}}
		x.totals[r.Channel] = t
	}
	when := func(is bool) int64 {
		if is {
			return sign
		}
		return 0
	}
	status := r.Status()
	if r.Hidden() {
		t.Hidden += sign
	} else {
		t.ByStatus[status] += sign
		t.Unclocked += when(!r.HasClock && status != event.Pending && status != event.Failed)
	}
	t.Untenanted += when(r.Tenant == keys.Tag{})
	t.HeldRecords += when(r.Hold && r.Superseded == 0)
	for key := range r.spanKeys() {
		tally(x.spans, key, r.Received, sign)
	}
	t.PartlyFailed += when(status == event.Pending && r.HasFailure())
	t.Rows += sign
	t.Bytes += sign * r.bytes()
	t.Size += sign * r.Size
	t.Dropped += when(r.Dropped != 0)
	t.Unparsed += when(r.Unparsed)
	t.Unreadable += when(r.Unreadable)
	for i := range r.Deliveries {
		d := &r.Deliveries[i]
		t.DryRun += when(d.Status == event.DryRun && !d.Replaced)
		if d.IsQueued() {
			t.Queued[d.Destination] += sign
		}
		if d.IsFailed() {
			t.Failed[d.Destination] += sign
		}
	}
}

func (x *indexer) writeCounts(tx *bolt.Tx) error {
	spans, totals := tx.Bucket(spanBucket), tx.Bucket(totalBucket)
	for key, s := range x.spans {
		if err := s.merge(spans, key.encode()); err != nil {
			return err
		}
	}
	for channel, change := range x.totals {
		var t Totals
		err := getValue(totals.Get([]byte(channel)), &t)
		t.add(change)
		if err == nil && t.Rows == 0 {
			err = totals.Delete([]byte(channel))
		} else if err == nil {
			err = putValue(totals, []byte(channel), &t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Totals returns the counts of each channel that has a row, as of the last flush.
func (s *Store) Totals() (all map[string]Totals, err error) {
	err = s.view(func(tx *bolt.Tx) error {
		all = map[string]Totals{}
		return tx.Bucket(totalBucket).ForEach(func(k, v []byte) error {
			var t Totals
			err := getValue(v, &t)
			all[string(k)] = t
			return err
		})
	})
	return all, err
}

// CountRows counts the rows of all channels.
func (s *Store) CountRows() (rows int, err error) {
	if err := s.Flushed(); err != nil {
		return 0, err
	}
	totals, err := s.Totals()
	for _, t := range totals {
		rows += int(t.Rows)
	}
	return rows, err
}
