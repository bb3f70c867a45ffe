package maintain

import (
	"context"
	"slices"
	"time"

	"ebb/engine/alarm"
	"ebb/eventlog"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
	"ebb/projections"
)

const (
	// slack is the dead bytes that the log may always hold. It is more than a
	// block, since the newest block cannot be cut.
	slack = 12 << 20
	// slackNearLimit takes its place on a cluster that is near a storage limit.
	slackNearLimit = 1 << 20
	// stepBytes is about how much of the log one step of compaction reads.
	stepBytes = 64 << 20
	// carryBytes bounds what is copied under one hold of the decision lock.
	carryBytes = 1 << 20
)

// CompactSoon compacts in the background if the engine runs, and else at once.
func (m *Maintainer) CompactSoon(ctx context.Context) error {
	if m.Running() {
		wait.Signal(m.CompactNow)
		return nil
	}
	return m.compact(ctx)
}

// CompactLoop gives disk back, until ctx ends.
func (m *Maintainer) CompactLoop(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-m.CompactNow:
		case <-time.After(10 * time.Second):
			// It would copy rows that a sweep is about to delete. The sweep calls when it is done.
			if idle, _ := m.Deleter.TryExclusive(ctx.Err); !idle {
				continue
			}
		case <-ctx.Done():
			return
		}
		if err := m.compact(ctx); err == nil {
			m.Alarms.Raise(alarm.CompactionFailing, "", "")
		} else if ctx.Err() == nil {
			m.Alarms.Raise(alarm.CompactionFailing, "", "disk is not being given back: "+err.Error())
		}
	}
}

// compact gives disk back while the dead bytes are more than half the live
// ones. It passes over the log at most once.
func (m *Maintainer) compact(ctx context.Context) error {
	if err := m.dropPrunedEntries(ctx, false); err != nil {
		return err
	}
	for end := m.Log.Landed(); ctx.Err() == nil; {
		totals, err := m.Store.Totals()
		if err != nil {
			return err
		}
		live := int64(0)
		for _, t := range totals {
			live += t.Bytes
		}
		allowed := live + live/2 + slack
		if m.Log.NearLimit() {
			allowed = live + live/2 + slackNearLimit
		}
		size, err := m.Log.Size()
		if err != nil || size <= allowed {
			return err
		}
		// Each step writes a checkpoint, so that is live too, and the one before it may not yet be cut.
		checkpoint, err := m.Store.CheckpointSize()
		if err != nil || size <= allowed+3*checkpoint {
			return err
		}
		if floor, err := m.CompactStep(ctx, end); err != nil || floor == 0 || floor > end {
			return err
		}
	}
	return nil
}

// CompactStep cuts off the start of the log, and returns where it then starts, or 0 if it cannot be cut.
//
//  1. Copy forward each row whose state is in that part.
//  2. Destroy the keys of all that was deleted, since a replay will no longer say to.
//  3. Copy the audit entries to AUDIT, which outlives the log.
//  4. Commit a checkpoint of all else, and flush it to the projections.
//     Destroy the keys of any hold or purge that ended just before it.
//  5. Only then remove the records.
func (m *Maintainer) CompactStep(ctx context.Context, end uint64) (cut uint64, err error) {
	err = m.Deleter.Maintain(func() (err error) {
		cut, err = m.cutLog(ctx, end)
		return err
	})
	return cut, err
}

func (m *Maintainer) cutLog(ctx context.Context, end uint64) (cut uint64, err error) {
	if err := m.Store.Applied(); err != nil {
		return 0, err
	}
	from := projections.Look(m.Store, func(s *event.Checkpoint) uint64 { return s.Floor })
	var cuts []uint64
	for read, carried := 0, 0; read < stepBytes && carried < stepBytes/8 && cut <= end; from = cut {
		if cut != 0 && m.Log.NearLimit() {
			break // give back space before copying more
		}
		next, err := m.Log.NextCut(from)
		if err != nil {
			return 0, err
		} else if next == 0 || next > m.Log.Landed()+1 {
			break // a commit in parts, whose rows nothing knows of yet, may start before next
		}
		ids, size, err := m.bornBetween(ctx, from, next)
		if err != nil {
			return 0, err
		}
		rows, err := m.BornBefore(ids, next)
		if err != nil {
			return 0, err
		}
		if cut != 0 && len(rows) > len(ids)/2 {
			break // what is cut already may be enough, and these rows may soon be deleted
		}
		copied, err := m.Carry(ctx, rows)
		if err != nil {
			return 0, err
		}
		read += size
		carried += copied
		cut = next
		cuts = append(cuts, next)
	}
	if cut == 0 {
		return 0, nil
	}
	crash.At("compact.carried")
	for _, step := range []func() error{
		m.Store.FlushedAll, m.Store.Erase, func() error { return m.Auditor.Relay(ctx) }, func() error { return m.checkpoint(cut) },
		m.Store.FlushedAll, m.Store.Erase,
	} {
		if err := step(); err != nil {
			return 0, err
		}
	}
	crash.At("compact.checkpoint")
	// A block at a time, since commits wait while the server removes one.
	for _, before := range cuts {
		if err := m.Log.Truncate(before); err != nil {
			return 0, err
		}
		crash.At("compact.truncated")
	}
	return cut, nil
}

// bornBetween returns the ids whose whole state some commit in a stretch of the log holds.
func (m *Maintainer) bornBetween(ctx context.Context, from, before uint64) (ids []uint64, size int, err error) {
	err = m.Log.Scan(from, func(c *event.Commit) error {
		if c.Seq >= before {
			return eventlog.ErrStop
		}
		size += len(c.Payload)
		for _, ev := range c.Events {
			switch ev := ev.(type) {
			case *event.Received:
				ids = append(ids, ev.ID)
			case *event.Carried:
				ids = append(ids, ev.ID)
			case *event.Restored:
				ids = append(ids, ev.Message.ID)
			}
		}
		return ctx.Err()
	})
	slices.Sort(ids)
	return slices.Compact(ids), size, err
}

// BornBefore returns those of the rows that are still kept, and were born before a record. It takes no lock.
func (m *Maintainer) BornBefore(ids []uint64, before uint64) ([]*projections.Row, error) {
	// Or a row that has only just landed would pass for one that is gone.
	if err := m.Store.Applied(); err != nil {
		return nil, err
	}
	rows, err := m.Store.RowsByID(ids)
	return slices.DeleteFunc(rows, func(r *projections.Row) bool { return r == nil || r.BaseSeq >= before }), err
}

// Carry copies rows forward, still sealed.
func (m *Maintainer) Carry(ctx context.Context, rows []*projections.Row) (copied int, err error) {
	for len(rows) > 0 && err == nil {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		err = m.Deleter.Decide(func() error {
			var messages []*event.Message
			blobs := map[event.Blob][]byte{}
			for size := 0; len(rows) > 0 && size < carryBytes && len(messages) < 1000; rows = rows[1:] {
				row, err := m.Store.Row(rows[0].ID)
				if err != nil {
					return err
				} else if row == nil {
					continue
				}
				carried := row.Message
				carried.Deliveries = slices.Clone(carried.Deliveries)
				messages = append(messages, &carried)
				for b := range carried.Blobs() {
					if blobs[*b] != nil {
						continue
					}
					sealed, err := m.Log.Read(*b)
					if err != nil {
						return err
					}
					blobs[*b], size, copied = sealed, size+len(sealed), copied+len(sealed)
				}
			}
			return m.commitCarried(messages, blobs)
		})
	}
	return copied, err
}

// commitCarried commits messages with the bytes of their blobs. A
// blob that several deliveries share is written once.
func (m *Maintainer) commitCarried(messages []*event.Message, blobs map[event.Blob][]byte) error {
	return m.Log.Commit(func(tx eventlog.Tx) error {
		moved := map[event.Blob]event.Blob{}
		for _, message := range messages {
			for b := range message.Blobs() {
				if _, ok := moved[*b]; !ok {
					moved[*b] = tx.Copy(blobs[*b])
				}
				*b = moved[*b]
			}
			tx.Add((*event.Carried)(message))
		}
		return nil
	})
}

func (m *Maintainer) checkpoint(floor uint64) error {
	// Alone, so that no event lands between the state being read and the checkpoint that will replace it.
	return m.Log.CommitAlone(func(tx eventlog.Tx) error {
		state, err := m.Store.Checkpoint()
		if err != nil {
			return err
		}
		state.Floor = floor
		tx.Add(&state)
		return nil
	})
}
