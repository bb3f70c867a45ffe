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
	keyFilter  keyFilter
	paced      uint64 // the highest id when bulk work last waited
	recent     recentRows
	lookups    int // since keyFilter was made
	watchers   map[topic][]chan struct{}
	readers    sync.RWMutex // read-held across each use of db
	db         *bolt.DB

	tailClean bool // guarded by writer
	// bulk is set by bulk work, and cleared by each erasure.
	bulk atomic.Bool
	// destroyed is the last list of keys that wait for erasure, in one file, that is known to be destroyed.
	// It is guarded by erasing.
	destroyed struct {
		in      *bolt.DB
		through []byte
	}
	rebuilding singleflight.Group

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

// Close flushes, finishes erasing and closes the file. No commit may follow it.
func (s *Store) Close() error {
	err := errors.Join(s.FlushedAll(), s.Erase())
	close(s.closing)
	s.running.Wait()
	return errors.Join(err, s.db.Close())
}
