package projections

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
)

// dayKey names one event.Day.
type dayKey struct {
	channel, destination string
	number               int64
}

func (k dayKey) encode() []byte {
	return binary.BigEndian.AppendUint64(queuePrefix([]byte{dayList}, k.channel, k.destination), uint64(k.number))
}

// day returns what the batch adds to the counts of the day that holds a time.
func (l *listEdits) day(channel, destination string, at int64) *event.Day {
	key := dayKey{channel, destination, at / event.DayMillis}
	if l.days[key] == nil {
		if l.days == nil {
			l.days = map[dayKey]*event.Day{}
		}
		l.days[key] = &event.Day{Channel: channel, Destination: destination, Number: key.number}
	}
	return l.days[key]
}

// countReceived counts a new message, and what its scripts made of it.
func (a *applier) countReceived(m *event.Message) {
	day := a.open.lists.day(m.Channel, "", m.Received)
	day.Received++
	day.LastReceived = max(day.LastReceived, m.Received)
	a.countChange(&event.Message{}, m)
}

// countChange counts the outcomes that a message has reached since an earlier state.
func (a *applier) countChange(old, now *event.Message) {
	if now.Outcome != old.Outcome || now.Replays != old.Replays {
		a.countOutcome(now.Channel, "", now.Outcome)
	}
	for i := range now.Deliveries {
		d := &now.Deliveries[i]
		var before *event.Delivery
		if i < len(old.Deliveries) && old.Deliveries[i].N == d.N && old.Deliveries[i].Destination == d.Destination {
			before = &old.Deliveries[i]
		}
		switch {
		case before != nil && before.Status == d.Status:
		case !d.HasOutput() && now.Outcome == event.Failed: // it only holds the failed message's place in a queue
		case before != nil && before.Status == event.Delivered:
			a.open.lists.day(now.Channel, d.Destination, before.LastAttempt).Delivered-- // its receiver took it back
			fallthrough
		default:
			a.countOutcome(now.Channel, d.Destination, d.Status)
		}
	}
}

func (a *applier) countOutcome(channel, destination string, status event.Status) {
	switch status {
	case event.Delivered:
		a.open.lists.day(channel, destination, a.commit.At).Delivered++
	case event.Filtered:
		a.open.lists.day(channel, destination, a.commit.At).Filtered++
	case event.Failed:
		a.open.lists.day(channel, destination, a.commit.At).Failed++
	}
}

// writeDays adds a batch's counts to the stored ones, in key order.
func (l *listEdits) writeDays(bucket *bolt.Bucket) error {
	inOrder := func(a, b dayKey) int { return bytes.Compare(a.encode(), b.encode()) }
	for _, key := range slices.SortedFunc(maps.Keys(l.days), inOrder) {
		var stored event.Day
		if err := getValue(bucket.Get(key.encode()), &stored); err != nil {
			return err
		}
		sum := *l.days[key]
		sum.Add(&stored)
		if err := putValue(bucket, key.encode(), &sum); err != nil {
			return err
		}
	}
	return nil
}

// Days returns the daily counts from one day's number through another's.
func (s *Store) Days(first, last int64) (days []event.Day, err error) {
	if err := s.Flushed(); err != nil {
		return nil, err
	}
	err = s.view(func(tx *bolt.Tx) error {
		days = nil
		for k, v := range walk(tx.Bucket(listBucket).Cursor(), []byte{dayList}, []byte{dayList + 1}, true) {
			if number := int64(numberAt(k)); first <= number && number <= last {
				days = append(days, event.Day{})
				if err := getValue(v, &days[len(days)-1]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return days, err
}

// LastDay returns the last flushed day on which a channel received a message or, if it never has, that on which it began.
func (s *Store) LastDay(channel string) (day event.Day, err error) {
	prefix := queuePrefix([]byte{dayList}, channel, "")
	err = s.view(func(tx *bolt.Tx) error {
		for _, v := range walk(tx.Bucket(listBucket).Cursor(), prefix, append(slices.Clip(prefix), 0xff), false) {
			day = event.Day{}
			if err := getValue(v, &day); err != nil || day.LastReceived != 0 {
				return err
			}
		}
		return nil
	})
	return day, err
}
