package projections

import (
	"time"

	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

// State returns a copy of all that is not a row or an audit entry, as far as it is applied.
func (s *Store) State() event.Checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cloneState(&s.state)
}

// Look reads the state without copying it. read must keep no map, and call nothing here.
func Look[T any](s *Store, read func(*event.Checkpoint) T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return read(&s.state)
}

// WasPurged reports whether a purge removed the message with this id.
func (s *Store) WasPurged(id uint64) bool {
	bitmap := Look(s, func(c *event.Checkpoint) []byte { return c.Purged[id/purgedSpan] })
	return bitmap != nil && isMarked(bitmap, id)
}

// isMarked tests an id in the bitmap of its span.
func isMarked(bitmap []byte, id uint64) bool { return bitmap[id%purgedSpan/8]&(1<<(id%8)) != 0 }

// AnyPurged reports whether a purge removed any of the messages.
func (s *Store) AnyPurged(ids audit.Ranges) bool {
	return Look(s, func(c *event.Checkpoint) bool {
		for _, r := range ids {
			for span := r.First / purgedSpan; span <= r.Last/purgedSpan; span++ {
				bitmap := c.Purged[span]
				for id := max(r.First, span*purgedSpan); bitmap != nil && id <= r.Last && id/purgedSpan == span; id++ {
					if isMarked(bitmap, id) {
						return true
					}
				}
			}
		}
		return false
	})
}

// LastCommit returns the time of the last commit that is applied, or 0.
func (s *Store) LastCommit() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor.At
}

// AuditHead returns the last audit entry that is applied.
func (s *Store) AuditHead() audit.Head {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor.Audit
}

// Defined returns what a channel's files last said.
func (s *Store) Defined(channel string) event.Defined {
	return Look(s, func(c *event.Checkpoint) event.Defined { return c.Defined[channel] })
}

// KnownChannel returns a name that a caller gave only if it is a channel's: anything else may be an identifier.
// A table counts as a channel, once its rule has been accepted.
func (s *Store) KnownChannel(name string) string {
	if Look(s, func(c *event.Checkpoint) bool { return c.Rules[TableRule+name] != "" }) {
		return name
	}
	return s.Defined(name).Channel
}

// TableRule starts the key of a table's rule, in the state.
const TableRule = "tables/"

// NextRowID returns an id that no archived row of a table has had. It follows the clock, so that a store which was
// restored from a backup gives none twice.
func (s *Store) NextRowID() (uint64, error) {
	err := s.Applied()
	next := Look(s, func(c *event.Checkpoint) uint64 { return c.NextRow })
	return max(next, event.FirstRowID+uint64(time.Now().UnixMicro())), err
}

// NextID returns an id above that of every message acknowledged so far.
func (s *Store) NextID() (uint64, error) {
	err := s.Applied()
	return Look(s, func(c *event.Checkpoint) uint64 { return c.NextID }), err
}

// Head returns where the log was after the last commit that is applied.
func (s *Store) Head() eventlog.Head {
	s.mu.Lock()
	defer s.mu.Unlock()
	return eventlog.Head{
		Position: s.cursor.Position, NextID: s.state.NextID, NextSlot: s.state.NextSlot, Audit: s.cursor.Audit,
	}
}
