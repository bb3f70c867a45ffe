// Package projections owns what answers queries: rows, queues, clock indexes,
// tags, holds and the audit index, all made from the log and all disposable.
// It is the only importer of bbolt.
//
// A commit is first applied in memory, where decisions about single rows can
// see it at once (Applied), and later flushed to the file with many others,
// where lists and counts can (Flushed).
package projections

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
)

// FileName is the projections' file in the data folder.
const FileName = "projections.db"

// Options configure Load.
type Options struct {
	// Dir is the data folder.
	Dir string
	Log *slog.Logger
	// Forms is needed to match a selector that names a field.
	Forms StoredForms
	// Progress, if set, is told how far a rebuild has come that nobody asked for, in records.
	Progress func(done, total int64)
}

// Store is the projections of one log.
type Store struct {
	Tags Tagger
	// Rebuilt is set if Load had to make the projections anew from a log that held something.
	Rebuilt bool

	log     *eventlog.Log
	options Options
	path    string
	// countsOnly is set for a replay that no query will read: it has counts, but no index of clocks, queues or tags.
	countsOnly bool

	// The locks are taken in this order.
	erasing    sync.Mutex // held across Erase
	writer     sync.Mutex // held to write to the file or to replace it
	mu         sync.Mutex // guards the rest of this block
	progressed sync.Cond  // signalled when applying or flushing moves on
	state      event.Checkpoint
	cursor     cursor
	open       *batch
	flushing   *batch
	snapshot   snapshot // of flushing
	visible    uint64   // the last commit that could change a row or a count
	flushed    uint64
	applyErr   error
	flushErr   error
	holds      *Holds // nil when they must be read again
	lastHolds  *Holds // the last that were read, whose selectors need not be opened again
	known      keyFilter
	paced      uint64 // the highest id when bulk work last waited
	recent     recentRows
	lookups    int // since known was made
	watchers   map[topic][]chan struct{}
	readers    sync.RWMutex // read-held across each use of db
	db         *bolt.DB

	tailClean bool // guarded by writer
	// bulk is set by bulk work, and cleared by each erasure.
	bulk atomic.Bool
	// destroyed is the last list of keys that wait for erasure, in one file, that is known to be destroyed. It is guarded by erasing.
	destroyed struct {
		in      *bolt.DB
		through []byte
	}
	healing singleflight.Group

	commits                   chan *event.Commit
	queued                    *semaphore.Weighted
	rebuilds                  chan rebuildRequest
	dirty, urgent, erasureDue chan struct{}
	failed                    chan struct{} // signalled when applyErr is set
	closing                   chan struct{}
	running                   sync.WaitGroup
}

func newStore(log *eventlog.Log, options Options, path string) *Store {
	one := func() chan struct{} { return make(chan struct{}, 1) }
	s := &Store{
		Tags: Tagger{log.Root.Index}, log: log, options: options, path: path,
		state: cloneState(&event.Checkpoint{}), cursor: cursor{Version: version}, open: newBatch(0),
		watchers: map[topic][]chan struct{}{}, commits: make(chan *event.Commit, 32),
		queued: semaphore.NewWeighted(queuedBytes), rebuilds: make(chan rebuildRequest),
		dirty: one(), urgent: one(), erasureDue: one(), failed: one(), closing: make(chan struct{}),
	}
	s.progressed.L = &s.mu
	return s
}

// Open is Load and then Lead.
func Open(ctx context.Context, log *eventlog.Log, options Options) (*Store, error) {
	s, err := Load(ctx, log, options)
	if err != nil {
		return nil, err
	}
	if err := s.Lead(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Load brings the projections up to the end of the log, rebuilding them if
// they are missing, damaged or of another version. They can then be read.
func Load(ctx context.Context, log *eventlog.Log, options Options) (*Store, error) {
	s := newStore(log, options, filepath.Join(options.Dir, FileName))
	if err := os.Remove(s.scratchPath()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	err := s.load()
	if err == nil {
		err = s.catchUp(ctx, 0, nil)
	}
	if errors.Is(err, errDamaged) || errors.Is(err, eventlog.ErrCompacted) || isAbsent(err) {
		if !isAbsent(err) {
			options.Log.Warn("rebuilding the projections", "cause", err)
		}
		err = s.rebuild(ctx, 0, options.Progress)
		s.Rebuilt = s.flushed > 0
	}
	if err != nil {
		if s.db != nil {
			_ = s.db.Close()
		}
		return nil, err
	}
	s.running.Go(s.applyLoop)
	s.running.Go(s.flushLoop)
	s.running.Go(s.eraseLoop)
	return s, nil
}

// Lead lets the log take commits, and finishes any erasure that a stop cut
// short. On a cluster it first applies another node's commits, for as long as
// that node is the active one.
func (s *Store) Lead(ctx context.Context) error {
	shared := s.log.Lost() != nil
	if shared {
		// Erasing takes seconds while a server is down, so a takeover does not wait for it.
		wait.Signal(s.erasureDue)
		if err := s.follow(ctx); err != nil {
			return err
		}
	}
	if err := s.log.Resume(s.Head(), s.enqueueCommit); err != nil || shared {
		return err
	}
	if err := s.Erase(); err != nil {
		s.options.Log.Error("keys are still to be destroyed", "error", err)
	}
	return nil
}

// follow returns once this node is the active one, and has applied all that the others wrote.
func (s *Store) follow(ctx context.Context) error {
	for {
		at := s.LastCommit()
		err := s.log.Follow(ctx, s.Head().Position, func(c *event.Commit) error {
			// A takeover's empty commit must not hide how long the store has been at rest.
			if len(c.Events) == 0 {
				c.At = at
			}
			at, c.Release = c.At, func() {}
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

// load opens the file and reads its cursor and state.
func (s *Store) load() (err error) {
	if _, err := os.Stat(s.path); err != nil {
		return err
	}
	if s.db, err = openFile(s.path, false); errors.Is(err, os.ErrPermission) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	var state event.Checkpoint
	var at cursor
	err = s.viewOnce(func(tx *bolt.Tx) error {
		meta := tx.Bucket(metaBucket)
		return errors.Join(getValue(meta.Get(cursorKey), &at), readState(tx, &state))
	})
	if at.Version != 0 && at.Version != version {
		return errOtherVersion
	}
	if err == nil && at.Version == 0 {
		err = errDamaged
	}
	if err == nil {
		state.NextID, state.NextSlot = at.NextID, at.NextSlot
		s.state = cloneState(&state)
		s.cursor = at
		s.flushed = at.Position.Seq
	}
	return err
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
		s.open, s.applyErr = newBatch(0), errRebuilding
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

// Close flushes, finishes erasing and closes the file. No commit may follow it.
func (s *Store) Close() error {
	err := errors.Join(s.FlushedAll(), s.Erase())
	close(s.closing)
	s.running.Wait()
	return errors.Join(err, s.db.Close())
}
