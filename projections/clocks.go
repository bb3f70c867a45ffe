package projections

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"ebb/retention"
)

// clockRange is a clock index and the time before which its rows may be due.
type clockRange struct {
	class  class
	before int64
}

var everySuperseded = clockRange{superseded, math.MaxInt64}

// clockRanges lists the indexes that a step reads, in key order.
func clockRanges(q retention.Query) (all []clockRange) {
	if horizon := q.Rule.Horizon(q.Step, q.Now); !horizon.IsZero() {
		before := horizon.UnixMilli() + 1
		switch {
		case q.Step == retention.DeleteFailed:
			all = []clockRange{{failed, before}}
		case q.Step == retention.DeleteRow && q.Rule.Field != "":
			return []clockRange{everySuperseded, {byField, before}}
		case q.Step == retention.DeleteRow && !q.Rule.KeepsEmptied:
			all = []clockRange{{doneWithContent, before}, {doneDropped, before}}
		default:
			all = []clockRange{{doneWithContent, before}}
		}
	}
	if q.Step == retention.DeleteRow {
		all = slices.Insert(all, 0, everySuperseded)
	}
	return all
}

// clockPage reads up to limit rows from clock indexes, after a key. It returns
// the last key read, or nil if there is no more. A row that is gone, or that another index stands for, is nil.
func (s *Store) clockPage(channel string, all []clockRange, after []byte, limit int) (rows []*Row, last []byte, err error) {
	var ids []uint64
	var classes []class
	err = s.view(func(tx *bolt.Tx) error {
		ids, classes, last = nil, nil, nil
		for _, r := range all {
			low := clockPrefix(nil, channel, r.class)
			high := appendTime(bytes.Clone(low), r.before)
			if bytes.Compare(after, low) > 0 {
				low = append(bytes.Clone(after), 0)
			}
			for k := range walk(tx.Bucket(clockBucket).Cursor(), low, high, true) {
				ids = append(ids, numberAt(k))
				classes = append(classes, r.class)
				if len(ids) == limit {
					last = bytes.Clone(k)
					return nil
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	rows, err = s.RowsByID(ids)
	for i, r := range rows {
		if r != nil && r.Superseded != 0 && classes[i] != superseded && classes[i] != dropOwed {
			rows[i] = nil
		}
	}
	return rows, last, err
}

func (s *Store) clockRows(channel string, all []clockRange) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		for after := []byte{}; after != nil; {
			rows, last, err := s.clockPage(channel, all, after, 1024)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, r := range rows {
				if r != nil && !yield(r, nil) {
					return
				}
			}
			after = last
		}
	}
}

// DropsOwed yields a channel's rows whose drop after delivery a hold put off.
func (s *Store) DropsOwed(channel string) iter.Seq2[*Row, error] {
	return s.clockRows(channel, []clockRange{{dropOwed, math.MaxInt64}})
}

// Forecast counts, for each of some rising times, the rows of a channel that a sweep at that time would delete.
func (v *Retention) Forecast(ctx context.Context, channel string, times []time.Time) ([]int64, error) {
	holds, err := v.Holds()
	if err != nil {
		return nil, err
	}
	totals, err := v.Totals()
	if err != nil {
		return nil, err
	}
	rule := v.rule(channel)
	keyed := v.Defined(channel).Key != ""
	plainRule := len(rule.Tenants) == 0 && rule.Field == "" && rule.Hold == ""
	oldVersions, _, err := v.clockPage(channel, []clockRange{everySuperseded}, nil, 1)
	if err != nil {
		return nil, err
	}
	keyed = keyed || len(oldVersions) > 0
	// Where a row's place in the index decides, no row needs to be read.
	indexDecides := plainRule && !keyed && holds.None() && totals[channel].Unreadable == 0
	all := make([]int64, len(times))
	for _, step := range []retention.Step{retention.DeleteRow, retention.DeleteFailed} {
		var counts []int64
		if indexDecides {
			counts, err = v.countIndexed(channel, rule, step, times)
		} else {
			counts, err = v.forecastRows(ctx, retention.Query{Channel: channel, Rule: rule, Step: step}, holds, times)
		}
		if err != nil {
			return nil, err
		}
		for i, n := range counts {
			all[i] += n
		}
	}
	return all, nil
}

func (v *Retention) forecastRows(ctx context.Context, q retention.Query, holds *Holds, times []time.Time) ([]int64, error) {
	counts := make([]int64, len(times))
	q.Now = times[len(times)-1]
	for row, err := range v.clockRows(q.Channel, clockRanges(q)) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		verdict := NotDue
		for i, at := range times {
			// Time releases no hold, and what is due stays due.
			if verdict == NotDue || verdict == Referenced {
				q.Now = at
				if verdict, err = v.Judge(q, row, holds); err != nil {
					return nil, err
				}
			}
			if verdict == Due {
				counts[i]++
			}
		}
	}
	return counts, nil
}

// countIndexed counts, for each time, the keys that a step would reach by then.
func (s *Store) countIndexed(
	channel string, rule retention.Rule, step retention.Step, times []time.Time,
) (counts []int64, err error) {
	err = s.view(func(tx *bolt.Tx) error {
		counts = make([]int64, len(times))
		done := map[class][]byte{}
		var total int64
		for i, at := range times {
			for _, r := range clockRanges(retention.Query{Rule: rule, Step: step, Now: at}) {
				low := done[r.class]
				if low == nil {
					low = clockPrefix(nil, channel, r.class)
				}
				done[r.class] = appendTime(clockPrefix(nil, channel, r.class), r.before)
				for range walk(tx.Bucket(clockBucket).Cursor(), low, done[r.class], true) {
					total++
				}
			}
			counts[i] = total
		}
		return nil
	})
	return counts, err
}
