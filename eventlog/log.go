// Package eventlog owns the truth: commits of events in a hash-chained
// JetStream stream, the keys that make them readable, and the stream of audit
// entries. It is the only importer of NATS.
package eventlog

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// The two streams.
const (
	eventStream = "EVENTS"
	auditStream = "AUDIT"
)

// streams is where records are kept.
type streams interface {
	// append stores data durably as record seq, which must follow the last. An
	// error means that it did not land, unless it is ErrUnknownOutcome.
	append(stream, subject string, seq uint64, data []byte) error
	// scan reads whole records in order, from seq or the first that is left after it.
	scan(stream string, from uint64, each func(seq uint64, data []byte) error) error
	// readAt fills dst from an offset in a record of EVENTS.
	readAt(seq uint64, dst []byte, offset int) error
	// first and last return the oldest and the newest record's number, or 0.
	first(stream string) (uint64, error)
	last(stream string) (uint64, error)
	// size returns the bytes that a stream takes.
	size(stream string) (int64, error)
	// nextCut returns the first place after seq where purge frees space, or 0.
	nextCut(seq uint64) (uint64, error)
	// purge removes the records before seq.
	purge(stream string, before uint64) error
	// acknowledged returns how far a subscriber has acknowledged AUDIT, or 0.
	acknowledged(name string) (uint64, error)
	close() error
}

var (
	// ErrClosed is returned by a commit after Close.
	ErrClosed = errors.New("the log is closed")
	// ErrUnknownOutcome means that a write failed and the log could not be read
	// to settle whether it landed. Nothing more is written until a restart.
	ErrUnknownOutcome = errors.New("a write failed and the log cannot be read to settle it")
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
	Keys *keys.Store
	Root keys.Root
	// TornTail names the file that holds an unfinished write found by Open, if any.
	TornTail string

	options Options
	folder  *folder
	streams streams
	landed  atomic.Uint64 // the last record of the last commit

	mu       sync.Mutex
	room     sync.Cond // signalled when the writer takes the open batch
	head     Head
	open     *batch
	busy     bool // a batch is being written
	quieting int  // callers of CommitAlone that wait for the log to be still
	stopped  error
	wake     chan struct{}
	done     chan struct{}
}

// Head is what the next commit goes on from.
type Head struct {
	Position         event.Position
	NextID, NextSlot uint64
	Audit            audit.Head
}

// Open locks a data folder, making it if need be, and checks it. It can then
// be read; it takes commits after Follow and Resume.
func Open(options Options) (_ *Log, err error) {
	l := &Log{options: options}
	l.room.L = &l.mu
	if l.folder, err = lockFolder(options.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			l.folder.unlock()
		}
	}()
	if err := l.folder.belongs(options.Cluster); err != nil {
		return nil, err
	}
	open := l.openEmbedded
	if options.Cluster != nil {
		open = l.openCluster
	}
	if err := open(); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) openEmbedded() (err error) {
	// A killed process may have written what it never flushed, and this one will act on all that it reads.
	if l.Unclean() {
		if err := disk.SyncTree(l.folder.dir); err != nil {
			return err
		}
	}
	shelf := keys.Folder(l.folder.path(keysDir))
	if l.Keys, err = keys.Open(shelf, l.options.Ring); err != nil {
		return err
	}
	local := newEmbedded(l.folder.path(logDir), l.options.Log)
	l.streams = local
	if l.TornTail, err = local.guard(l.folder); err != nil {
		return err
	}
	last, err := local.last(eventStream)
	if err != nil {
		return err
	}
	if l.Root, err = l.Keys.Root(last == 0); err != nil {
		return err
	}
	return shelf.Tidy()
}

// Resume starts taking commits, given the head that a replay of the whole log
// arrived at. follow is called with each commit, in order, once it is durable
// and before its callers return.
func (l *Log) Resume(head Head, follow func(*event.Commit)) error {
	if l.Standby() {
		return ErrStandby
	}
	// The parts of a commit that a stop cut short still lengthen the chain.
	end, err := l.Replay(head.Position, func(*event.Commit) error { return errors.New("the head is not the end of the log") })
	if err != nil {
		return err
	}
	if l.Unclean() {
		if err := errors.Join(l.Keys.Discard(head.NextID), l.Keys.Discard(head.NextSlot)); err != nil {
			return err
		}
	}
	if err := l.folder.markRunning(); err != nil {
		return err
	}
	l.landed.Store(head.Position.Seq)
	head.Position = end
	l.head, l.open = head, newBatch(0)
	l.wake, l.done = make(chan struct{}, 1), make(chan struct{})
	go l.write(head, follow)
	return nil
}

// Err returns why the log takes no more commits, or nil.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stopped
}

// Landed returns the last record of the newest durable commit.
func (l *Log) Landed() uint64 { return l.landed.Load() }

// Bounds returns the oldest record and the newest, durable or not; or zeros.
// It can be called before Resume.
func (l *Log) Bounds() (first, last uint64, err error) {
	if first, err = l.streams.first(eventStream); err != nil {
		return 0, 0, err
	}
	last, err = l.streams.last(eventStream)
	return first, last, err
}

// Unclean reports whether the last process to use the folder did not close it.
// On a cluster it speaks of the last active node, once Follow has returned.
func (l *Log) Unclean() bool {
	if c, ok := l.streams.(*cluster); ok {
		return c.lease.unclean
	}
	return l.folder.stop == nil
}

// Size returns the bytes that EVENTS takes.
func (l *Log) Size() (int64, error) { return l.streams.size(eventStream) }

// NextCut returns the first record after seq that the log can be made to
// start at, or 0 if there is none.
func (l *Log) NextCut(seq uint64) (uint64, error) { return l.streams.nextCut(seq) }

// Truncate removes the records before one that NextCut gave.
func (l *Log) Truncate(before uint64) error { return l.streams.purge(eventStream, before) }

// Close finishes the commits that are waiting, releases the lease if there is
// one, and unlocks the folder.
func (l *Log) Close() error {
	defer l.folder.unlock()
	if l.done == nil {
		return l.streams.close()
	}
	l.mu.Lock()
	broken := l.stopped
	l.stopped = ErrClosed
	close(l.wake)
	l.room.Broadcast()
	l.mu.Unlock()
	<-l.done
	l.Keys.Close()
	if c, ok := l.streams.(*cluster); ok && broken == nil {
		return c.leave(true)
	}
	if err := errors.Join(broken, l.streams.close()); err != nil {
		return fmt.Errorf("closing the log: %w", err)
	}
	return l.folder.markStopped(l.streams)
}
