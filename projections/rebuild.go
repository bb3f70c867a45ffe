package projections

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog"
	"ebb/eventlog/backend"
	"ebb/eventlog/bulk"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
)

type rebuildRequest struct {
	ctx      context.Context
	progress func(done, total int64)
	done     chan error
}

// Rebuild replays the log into a new file, which then takes the place of the
// old. Commits wait meanwhile. If ctx ends first, the old file stays.
func (s *Store) Rebuild(ctx context.Context, progress func(done, total int64)) error {
	r := rebuildRequest{ctx, progress, make(chan error, 1)}
	select {
	case s.rebuilds <- r:
		return <-r.done
	case <-s.closing:
		return eventlog.ErrClosed
	}
}

// rebuildDamaged rebuilds after damage was met. Callers that met the same damage share one rebuild.
func (s *Store) rebuildDamaged(cause error) error {
	_, err, _ := s.rebuilding.Do("", func() (any, error) {
		s.options.Log.Warn("rebuilding the projections", "cause", cause)
		err := s.Rebuild(context.Background(), nil)
		if err != nil {
			s.setApplyErr(err)
		}
		return nil, err
	})
	return err
}

func (s *Store) scratchPath() string { return s.path + ".partial" }

// rebuild replays up to record through, or with 0 to the end. Only the goroutine that applies calls it.
func (s *Store) rebuild(ctx context.Context, through uint64, progress func(done, total int64)) error {
	s.writer.Lock()
	defer s.writer.Unlock()
	if s.log.Standby() {
		through = 0 // the active node may have truncated past it
	}
	fresh, err := replayInto(ctx, s.log, s.options, s.scratchPath(), through, progress)
	for errors.Is(err, eventlog.ErrCompacted) {
		fresh, err = replayInto(ctx, s.log, s.options, s.scratchPath(), through, progress)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.progressed.Broadcast()
	if err := s.adopt(fresh.db); err != nil {
		return err
	}
	s.state = fresh.state
	s.cursor = fresh.cursor
	s.flushed = fresh.flushed
	s.open = newBatch(0)
	s.flushing = nil
	s.holds = nil
	s.keyFilter = keyFilter{}
	s.applyErr = nil
	s.flushErr = nil
	s.recent.clear()
	wait.Signal(s.erasureDue)
	for _, watchers := range s.watchers {
		for _, c := range watchers {
			wait.Signal(c)
		}
	}
	return nil
}

const replayHeadroom = 48 << 20

// replayInto makes projections in a scratch file, which it removes if it fails.
func replayInto(
	ctx context.Context, log *eventlog.Log, options Options, path string, through uint64,
	progress func(done, total int64),
) (_ *Store, err error) {
	defer bulk.Headroom(replayHeadroom)()
	s := newStore(log, options, path)
	defer func() {
		if err != nil && s.db != nil {
			err = errors.Join(err, s.db.Close(), os.Remove(path))
		}
	}()
	if err := s.createFile(); err != nil {
		return nil, err
	}
	// AUDIT outlives EVENTS, so the entries start from there.
	err = log.AuditLines(0, func(line []byte) error {
		err := errors.Join(ctx.Err(), s.applyEntry(bytes.Clone(line)))
		if err != nil || s.unflushed() < maxUnflushed {
			return err
		}
		return s.flush()
	})
	if err != nil {
		return nil, err
	}
	return s, s.catchUp(ctx, through, progress)
}

// catchUp applies and flushes the log after the cursor. Reading, applying and
// writing each have a goroutine.
func (s *Store) catchUp(ctx context.Context, through uint64, progress func(done, total int64)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Before the replay, which then meets the checkpoint of any truncation that these show.
	first, last, err := s.log.Bounds()
	from := s.cursor.Position
	commits := make(chan *event.Commit, 8)
	var readErr error
	go func() {
		defer close(commits)
		_, readErr = s.log.Replay(from, func(c *event.Commit) error {
			if through != 0 && c.End.Seq > through {
				return eventlog.ErrStop
			}
			commits <- c
			return ctx.Err()
		})
	}()

	for c := range commits {
		if err != nil {
			cancel()
			continue
		}
		var flushing bool
		flushing, err = s.applyAndFlushBehind(func() error { return s.apply(c) })
		if flushing && progress != nil {
			progress(int64(c.End.Seq-first), int64(last-first))
		}
	}
	if err := errors.Join(err, readErr, s.awaitFlush()); err != nil {
		return err
	}
	// A log that lost its start would otherwise pass for one that was compacted.
	if floor := max(s.state.Floor, 1); from.Seq == 0 && first > floor {
		return backend.DamagedLog("records %d to %d are missing", floor, first-1)
	}
	return s.flush()
}

// applyAndFlushBehind is for a store that has no flushLoop. It runs a step that applies something and, if enough has
// gathered, starts a flush on another goroutine. Call awaitFlush after the last step.
func (s *Store) applyAndFlushBehind(apply func() error) (flushing bool, err error) {
	s.mu.Lock()
	err = apply()
	full := s.unflushed() >= maxUnflushed
	s.mu.Unlock()
	if err != nil || !full {
		return false, err
	}
	if err := s.awaitFlush(); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	go func() { _ = s.flush() }() // its error is kept in flushErr
	for s.unflushed() > 0 {
		s.progressed.Wait()
	}
	return true, nil
}

// awaitFlush waits for the flush that is under way, if there is one.
func (s *Store) awaitFlush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.flushing != nil && s.flushErr == nil {
		s.progressed.Wait()
	}
	return s.flushErr
}

// adopt makes a scratch file the store's own. The caller holds writer.
func (s *Store) adopt(scratch *bolt.DB) error {
	err := scratch.Sync()
	if err == nil {
		err = os.Rename(s.scratchPath(), s.path)
	}
	if err != nil {
		return errors.Join(err, scratch.Close(), os.Remove(s.scratchPath()))
	}
	scratch.NoSync, scratch.NoGrowSync = false, false
	s.readers.Lock()
	old := s.db
	s.db = scratch
	s.readers.Unlock()
	if old != nil {
		// A write that met damage can leave the old file locked for good.
		go old.Close()
	}
	return disk.Sync(filepath.Dir(s.path))
}
