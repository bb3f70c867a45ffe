// Package eventlog owns the truth: commits of events in a hash-chained
// JetStream stream, the keys that make them readable, and the stream of audit
// entries. Its back ends, embedded and cluster, are the only importers of NATS.
package eventlog

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"ebb/eventlog/audit"
	"ebb/eventlog/backend"
	"ebb/eventlog/cluster"
	"ebb/eventlog/embedded"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// ErrClosed is returned by a commit after Close.
var ErrClosed = errors.New("the log is closed")

// The errors and types of the back ends that callers meet. Each is described where it is declared.
var (
	ErrStop            = backend.ErrStop
	ErrCompacted       = backend.ErrCompacted
	ErrUnknownOutcome  = backend.ErrUnknownOutcome
	ErrLocked          = backend.ErrLocked
	ErrNotEmpty        = backend.ErrNotEmpty
	ErrOtherLog        = cluster.ErrOtherLog
	ErrUnreachable     = cluster.ErrUnreachable
	ErrFull            = cluster.ErrFull
	ErrStandby         = cluster.ErrStandby
	ErrActiveElsewhere = cluster.ErrActiveElsewhere
	ErrLost            = cluster.ErrLost
)

type (
	DamageError  = backend.DamageError
	Subscribers  = backend.Subscribers
	Login        = backend.Login
	Cluster      = cluster.Settings
	SettingError = cluster.SettingError
)

// Options configure Open.
type Options struct {
	// Dir is the data folder.
	Dir  string
	Ring keys.Ring
	Log  *slog.Logger
	Now  func() time.Time
	// Cluster, if set, keeps the log and its keys in place of Dir.
	Cluster *Cluster
}

// Log is an open data folder.
type Log struct {
	backend.Node
	Keys *keys.Store
	Root keys.Root
	// TornTail names the file that holds an unfinished write found by Open, if any.
	TornTail string

	options  Options
	folder   *folder
	backend  backend.Backend
	landed   atomic.Uint64 // the last record of the last commit
	gatherer gatherer
	// blockEnd is the cut that EndBlock last made possible on a cluster.
	blockEnd atomic.Uint64

	mu           sync.Mutex
	room         sync.Cond // signalled when the writer takes the open batch
	head         Head
	open         *batch
	busy         bool  // a batch is being written
	waitingAlone int   // callers of CommitAlone that wait for the log to be still
	stopped      error // why commits are refused
	failure      error // of the last write
	wake         chan struct{}
	done         chan struct{}

	closing  sync.Once
	closeErr error
}

// Head is what the next commit goes on from.
type Head struct {
	Position         event.Position
	NextID, NextSlot uint64
	Audit            audit.Head
}

// Open locks a data folder, making it if need be, and checks it. It can then
// be read; it takes commits after Follow and Resume.
func Open(options Options) (*Log, error) {
	f, err := openFolder(options)
	if err != nil {
		return nil, err
	}
	l, err := openBackend(options, f)
	if err != nil {
		f.unlock()
		return nil, err
	}
	if l.Root, err = l.Keys.Root(false); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func openBackend(options Options, f *folder) (*Log, error) {
	if options.Cluster != nil {
		store, err := cluster.Open(*options.Cluster, f.dir, options.Ring, options.Log)
		if err != nil {
			return nil, err
		}
		return newLog(options, f, store), nil
	}
	store, err := embedded.Open(f.dir, options.Ring, options.Log)
	if err != nil {
		return nil, err
	}
	l := newLog(options, f, store)
	l.TornTail = store.TornTail
	return l, nil
}

func newLog(options Options, f *folder, store backend.Backend) *Log {
	l := &Log{Node: store, Keys: store.Keys(), options: options, folder: f, backend: store}
	l.room.L = &l.mu
	return l
}

// Resume starts taking commits, given the head that a replay of the whole log
// arrived at. follow is called with each commit, in order, once it is durable
// and before its callers return.
func (l *Log) Resume(head Head, follow func(*event.Commit)) error {
	if l.Standby() {
		return ErrStandby
	}
	// The parts of a commit that a stop cut short still lengthen the chain.
	end, err := l.Replay(head.Position, func(*event.Commit) error {
		return errors.New("the head is not the end of the log")
	})
	if err != nil {
		return err
	}
	if l.Unclean() {
		if err := errors.Join(l.Keys.Discard(head.NextID), l.Keys.Discard(head.NextSlot)); err != nil {
			return err
		}
	}
	if err := l.backend.Begin(); err != nil {
		return err
	}
	l.landed.Store(head.Position.Seq)
	head.Position = end
	l.head, l.open = head, newBatch(0)
	l.wake, l.done = make(chan struct{}, 1), make(chan struct{})
	go l.write(head, follow)
	return nil
}

// Err returns why the log takes no commits, or why the last one failed. It is nil again once a write has worked.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.stopped, l.failure)
}

// Landed returns the last record of the newest durable commit.
func (l *Log) Landed() uint64 { return l.landed.Load() }

// Bounds returns the oldest record and the newest, durable or not; or zeros.
// It can be called before Resume.
func (l *Log) Bounds() (first, last uint64, err error) {
	if first, err = l.backend.First(backend.Events); err != nil {
		return 0, 0, err
	}
	last, err = l.backend.Last(backend.Events)
	return first, last, err
}

// Size returns the bytes that EVENTS takes.
func (l *Log) Size() (int64, error) { return l.backend.Size() }

// NextCut returns the first record after seq that the log can be made to
// start at, or 0 if there is none.
func (l *Log) NextCut(seq uint64) (uint64, error) {
	cut, err := l.backend.NextCut(seq)
	if end := l.blockEnd.Load(); cut == 0 && err == nil && end > seq {
		return end, nil
	}
	return cut, err
}

// Truncate removes the records before one that NextCut gave.
func (l *Log) Truncate(before uint64) error { return l.backend.Purge(backend.Events, before) }

// Close finishes the commits that are waiting, releases the lease if there is
// one, and unlocks the folder.
func (l *Log) Close() error {
	l.closing.Do(func() { l.closeErr = l.close() })
	return l.closeErr
}

func (l *Log) close() error {
	defer l.folder.unlock()
	if l.done == nil {
		return l.backend.Close(false)
	}
	l.mu.Lock()
	l.stopped = ErrClosed
	close(l.wake)
	l.room.Broadcast()
	l.mu.Unlock()
	<-l.done
	var broken error
	l.Keys.Close()
	if errors.Is(l.failure, ErrUnknownOutcome) {
		broken = l.failure
	}
	if err := errors.Join(broken, l.backend.Close(broken == nil)); err != nil {
		return fmt.Errorf("closing the log: %w", err)
	}
	return nil
}
