package projections

import "ebb/eventlog/wait"

// maxBulkUnflushed is the rows that bulk work may leave unflushed.
const maxBulkUnflushed = 2000

// Pace is for bulk work to call between its commits. It keeps the flushes
// short and close behind, so that receiving, which must stop when they are far
// behind, never has to. While messages are arriving it has each commit flushed
// before the next, which leaves them a processor and keeps their flushes quick.
func (s *Store) Pace() error {
	if err := s.Applied(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bulk.Store(true)
	goal := uint64(0)
	if s.cursor.Highest != s.paced {
		s.paced, goal = s.cursor.Highest, s.cursor.Position.Seq
	}
	for s.flushErr == nil && s.applyErr == nil && (s.unflushed() >= maxBulkUnflushed || s.flushed < goal) {
		if s.unflushed() >= maxBulkUnflushed || s.flushing == nil {
			wait.Signal(s.urgent)
		}
		s.progressed.Wait()
	}
	return nil
}
