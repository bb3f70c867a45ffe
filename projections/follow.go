package projections

import (
	"context"
	"errors"
	"time"

	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
)

// follow returns once this node is the active one, and has applied all that the others wrote.
func (s *Store) follow(ctx context.Context) error {
	for {
		at := s.LastCommit()
		err := s.log.Follow(ctx, s.Head().Position, func(c *event.Commit) error {
			// A takeover's empty commit must not hide how long the store has been at rest.
			if len(c.Events) == 0 {
				c.At = at
			}
			at = c.At
			c.Release = func() {}
			s.enqueueCommit(c)
			return s.applyFailure()
		})
		if errors.Is(err, eventlog.ErrCompacted) {
			s.options.Log.Warn("rebuilding the projections", "cause", err)
			err = s.Rebuild(ctx, s.options.Progress)
		} else if err == nil {
			return s.Applied()
		}
		if err != nil {
			return err
		}
	}
}

func (s *Store) applyFailure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(s.applyErr, errRebuilding) {
		return nil
	}
	return s.applyErr
}

// queuedBytes bounds the memory of the commits that wait to be applied.
const queuedBytes = 16 << 20

// weight is about the memory that a commit keeps alive.
func weight(c *event.Commit) int64 { return min(int64(len(c.Payload)+2048*len(c.Events)), queuedBytes) }

// enqueueCommit gives a commit to applyLoop, and waits if that is far behind.
func (s *Store) enqueueCommit(c *event.Commit) {
	_ = s.queued.Acquire(context.Background(), weight(c)) // fails only when its context ends
	s.commits <- c
}

func (s *Store) applyLoop() {
	var retry <-chan time.Time
	for failures := 0; ; {
		// A rebuild may have failed for a shortage, of descriptors or of disk, that will pass.
		if s.applyFailure() == nil {
			failures, retry = 0, nil
		} else if retry == nil {
			failures++
			retry = time.After(wait.Backoff(failures, time.Second, time.Minute))
		}
		select {
		case <-retry:
			retry = nil
			if err := s.rebuild(context.Background(), s.log.Landed(), nil); err != nil {
				s.setApplyErr(err)
			}
		case <-s.failed:
		case c := <-s.commits:
			if err := s.applyNext(c); err != nil {
				s.options.Log.Warn("rebuilding the projections", "cause", err)
				s.setApplyErr(s.rebuild(context.Background(), max(c.End.Seq, s.log.Landed()), nil))
			}
			s.queued.Release(weight(c))
			c.Release()
		case r := <-s.rebuilds:
			r.done <- s.rebuild(r.ctx, max(s.cursor.Position.Seq, s.log.Landed()), r.progress)
		case <-s.closing:
			return
		}
	}
}

func (s *Store) applyNext(c *event.Commit) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.unflushed() > maxUnflushed && s.flushErr == nil {
		wait.Signal(s.urgent)
		s.progressed.Wait()
	}
	if c.End.Seq <= s.cursor.Position.Seq || s.applyErr != nil {
		return nil // a rebuild has passed it, or will
	}
	defer s.progressed.Broadcast()
	defer wait.Signal(s.dirty)
	if err := s.apply(c); err != nil {
		// Half a commit must never reach the file.
		s.open = newBatch(0)
		s.applyErr = errRebuilding
		return err
	}
	return nil
}

var errRebuilding = errors.New("the projections are being rebuilt")

func (s *Store) unflushed() int { return len(s.open.rows) + 4*s.open.scattered + len(s.open.entries) }

func (s *Store) setApplyErr(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.applyErr = err
	wait.Signal(s.failed)
	s.progressed.Broadcast()
}

// Err returns why the projections cannot follow the log, if they cannot. Receiving must then stop.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.applyErr != nil {
		return s.applyErr
	}
	return s.flushErr
}

// Applied waits until every commit that has returned is seen by Row, State and the lookups by key.
func (s *Store) Applied() error { return s.wait(nil) }

// Flushed waits until lists and counts see every commit that has returned.
func (s *Store) Flushed() error { return s.wait(&s.visible) }

// FlushedAll is Flushed, and also waits for commits that only audit.
func (s *Store) FlushedAll() error { return s.wait(&s.cursor.Position.Seq) }

// wait waits for the log's end to be applied, and then for *flush, if given, to be flushed.
func (s *Store) wait(flush *uint64) error {
	landed := s.log.Landed()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.cursor.Position.Seq < landed || errors.Is(s.applyErr, errRebuilding) {
		if s.applyErr != nil && !errors.Is(s.applyErr, errRebuilding) {
			return s.applyErr
		}
		s.progressed.Wait()
	}
	if flush == nil {
		return nil
	}
	for goal := *flush; s.flushed < goal; {
		if s.flushErr != nil && !errors.Is(s.flushErr, errDamaged) {
			return s.flushErr
		} else if s.applyErr != nil && !errors.Is(s.applyErr, errRebuilding) {
			return s.applyErr
		}
		wait.Signal(s.urgent)
		s.progressed.Wait()
	}
	return nil
}
