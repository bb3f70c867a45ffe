package eventlog

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"time"

	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/eventlog/wait"
)

// batchBytes is the size at which a batch takes no more: later callers wait.
const batchBytes = 2 << 20

// maxCommit keeps every offset within a Blob's 32 bits.
const maxCommit = 1 << 30

// After a failed write, the log tries again by itself at these intervals.
const firstRetry, longestRetry = 250 * time.Millisecond, 4 * time.Second

var errTooLarge = errors.New("one commit can hold at most 1 GiB: send less at a time")

// batch is the commit being put together from whoever is waiting.
type batch struct {
	// buf begins with room for a record's header, so that a commit of one part is not copied.
	buf    []byte
	events []event.Event
	opened []event.Opened
	head   Head // after the batch
	padded bool // it is to be written even with no event
	// callers counts the commits that wait for it.
	callers int
	done    chan struct{}
	err     error
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func newBatch(events int) *batch {
	buf := append((*buffers.Get().(*[]byte))[:0], make([]byte, headerSize)...)
	return &batch{
		buf:    buf,
		events: make([]event.Event, 0, events),
		opened: make([]event.Opened, 0, min(events, 256)),
		done:   make(chan struct{}),
	}
}

func (b *batch) empty() bool { return len(b.events) == 0 && !b.padded }

// Tx adds to a commit. All that it adds lands together or not at all.
type Tx struct {
	log *Log
	b   *batch
}

// Commit runs build and returns once what it added is on disk. Calls that wait
// at the same time share one record and one flush. build runs under a lock:
// it must be quick, and must not commit.
func (l *Log) Commit(build func(Tx) error) error { return l.commit(false, build) }

// CommitAlone is Commit, but build runs when every earlier commit has landed.
func (l *Log) CommitAlone(build func(Tx) error) error { return l.commit(true, build) }

// Append commits events that need no key.
func (l *Log) Append(events ...event.Event) error {
	return l.Commit(func(tx Tx) error {
		tx.Add(events...)
		return nil
	})
}

// EndBlock lets NextCut pass all that has landed. It pads the embedded log, by up to a block.
// A cluster's stream needs no padding, since it can be cut after any commit.
func (l *Log) EndBlock() error {
	if l.options.Cluster != nil {
		l.blockEnd.Store(l.Landed() + 1)
		return nil
	}
	for landed := l.Landed(); landed > 0; {
		if cut, err := l.NextCut(landed); err != nil || cut != 0 {
			return err
		}
		err := l.CommitAlone(func(tx Tx) error {
			tx.Copy(make([]byte, 1<<20))
			tx.b.padded = true
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) commit(alone bool, build func(Tx) error) error {
	b, err := l.join(alone, build)
	if b == nil {
		return err
	}
	<-b.done
	return b.err
}

func (l *Log) join(alone bool, build func(Tx) error) (*batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.stopped == nil && (len(l.open.buf) > batchBytes || l.quieting > 0 && !alone) {
		l.room.Wait()
	}
	if alone {
		l.quieting++
		for l.stopped == nil && (l.busy || !l.open.empty()) {
			l.room.Wait()
		}
		l.quieting--
		defer l.room.Broadcast()
	}
	if l.stopped != nil {
		return nil, l.stopped
	}
	b := l.open
	head, size, count, opened := l.head, len(b.buf), len(b.events), len(b.opened)
	padded := b.padded
	err := build(Tx{l, b})
	if err == nil && len(b.buf) > maxCommit {
		err = errTooLarge
	}
	if err != nil || len(b.events) == count && b.padded == padded {
		l.head = head
		b.buf, b.events, b.opened = b.buf[:size], b.events[:count], b.opened[:opened]
		return nil, err
	}
	b.callers++
	l.gatherer.joined()
	if count == 0 {
		wait.Signal(l.wake)
	}
	return b, nil
}

// NextID returns the id that the next message will get.
func (tx Tx) NextID() uint64 { return tx.log.head.NextID }

// NewMessage takes the next id, and returns it with its keys.
func (tx Tx) NewMessage() (uint64, keys.Pair, error) { return tx.take(&tx.log.head.NextID) }

// NewSlot takes keys for something that is not a new message.
func (tx Tx) NewSlot() (uint64, keys.Pair, error) { return tx.take(&tx.log.head.NextSlot) }

func (tx Tx) take(next *uint64) (uint64, keys.Pair, error) {
	slot := *next
	*next++
	pair, err := tx.log.Keys.Fresh(slot)
	return slot, pair, err
}

// Seal puts plain in the commit, sealed for a message. Empty gives the zero Blob.
func (tx Tx) Seal(key *keys.Key, id uint64, plain []byte) event.Blob {
	if len(plain) == 0 {
		return event.Blob{}
	}
	return tx.extend(key.Seal(tx.b.buf, id, plain))
}

// Copy puts bytes that are sealed already in the commit.
func (tx Tx) Copy(sealed []byte) event.Blob { return tx.extend(append(tx.b.buf, sealed...)) }

func (tx Tx) extend(buf []byte) event.Blob {
	blob := event.Blob{Off: uint32(len(tx.b.buf) - headerSize), Len: uint32(len(buf) - len(tx.b.buf))}
	tx.b.buf = buf
	return blob
}

// Add appends events, which the caller must not touch afterwards.
func (tx Tx) Add(events ...event.Event) { tx.b.events = append(tx.b.events, events...) }

// Show passes on what a new message sealed, which the caller must not change afterwards.
func (tx Tx) Show(opened event.Opened) { tx.b.opened = append(tx.b.opened, opened) }

// Audit chains, signs and adds an entry, and returns its id.
func (tx Tx) Audit(entry audit.Entry) uint64 {
	l := tx.log
	entry.At = l.options.Now()
	var line []byte
	line, l.head.Audit = audit.Seal(entry, l.head.Audit, l.Root.Signing)
	tx.Add(&event.Audited{Line: line})
	return l.head.Audit.ID
}

// write is the committer: it lands one batch while the next one fills. While
// writes fail it also tries an empty commit, to learn when they work again.
func (l *Log) write(durable Head, follow func(*event.Commit)) {
	defer close(l.done)
	var retry <-chan time.Time
	for failures := 0; ; {
		probing := false
		select {
		case _, open := <-l.wake:
			if !open {
				return
			}
		case <-retry:
			probing = true
		}
		l.gatherer.wait()
		runtime.Gosched() // lets callers that are ready join this batch
		var err error
		if probing {
			err = l.recover(durable)
		}
		if err == nil {
			b := l.takeBatch(probing)
			if b == nil {
				continue
			}
			err = l.finish(b, &durable, follow)
		}
		if err == nil {
			failures, retry = 0, nil
		} else if probing || retry == nil {
			failures++
			retry = time.After(wait.Backoff(failures, firstRetry, longestRetry))
		}
	}
}

// takeBatch returns the open batch and begins another, or returns nil if there is nothing to write.
func (l *Log) takeBatch(evenEmpty bool) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.open
	if b.empty() && (!evenEmpty || l.stopped != nil) {
		return nil
	}
	b.head = l.head
	l.open = newBatch(len(b.events))
	l.busy = true
	l.room.Broadcast()
	return b
}

// finish lands a batch, moves durable past it, and answers its callers.
func (l *Log) finish(b *batch, durable *Head, follow func(*event.Commit)) error {
	began := time.Now()
	commit, err := l.land(b, &durable.Position)
	if err == nil {
		crash.At("commit")
		b.head.Position = durable.Position
		*durable = b.head
		follow(commit)
		l.landed.Store(commit.End.Seq)
	}
	l.mu.Lock()
	l.busy, l.failure = false, err
	if err != nil {
		l.abandon(*durable, err)
	}
	l.room.Broadcast()
	l.mu.Unlock()
	l.gatherer.released(b.callers, time.Since(began))
	b.err = err
	close(b.done)
	return err
}

// abandon fails the open batch too, because its ids and audit entries follow
// ones that did not land. The caller holds mu.
func (l *Log) abandon(durable Head, cause error) {
	l.open.err = cause
	close(l.open.done)
	l.open = newBatch(0)
	if errors.Is(cause, ErrUnknownOutcome) {
		// The record may be there, so its keys must stay.
		l.stopped = cmp.Or(l.stopped, cause)
		return
	}
	l.rewind(durable)
}

// rewind goes back to the last durable commit. The ids after it are given
// again, under new keys, so that no stray bytes of a failed write open under a
// later message's key. The caller holds mu.
func (l *Log) rewind(durable Head) {
	var err error
	if l.head.NextID != durable.NextID {
		err = l.Keys.Discard(durable.NextID)
	}
	if l.head.NextSlot != durable.NextSlot {
		err = errors.Join(err, l.Keys.Discard(durable.NextSlot))
	}
	if err != nil {
		l.options.Log.Warn("unused keys will be replaced when they are next needed", "error", err)
	}
	l.head = durable
}

// recover takes commits again after a write whose outcome was unknown, once that write is undone.
func (l *Log) recover(durable Head) error {
	l.mu.Lock()
	stopped := l.stopped
	l.mu.Unlock()
	if !errors.Is(stopped, ErrUnknownOutcome) {
		return nil
	}
	if err := l.backend.Recover(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rewind(durable)
	l.failure = errors.New("a write failed, and has been undone")
	if !errors.Is(l.stopped, ErrClosed) {
		l.stopped = nil
	}
	return nil
}

// land writes a batch as one record or several, and moves end past each.
func (l *Log) land(b *batch, end *event.Position) (*event.Commit, error) {
	commit := &event.Commit{Seq: end.Seq + 1, At: l.options.Now().UnixMilli(), Events: b.events, Opened: b.opened}
	buf, err := event.Encode(b.buf, commit.At, b.events)
	if err != nil {
		return nil, err
	}
	commit.Payload = buf[headerSize:]
	commit.Release = func() {
		if cap(buf) <= 2*batchBytes {
			buffers.Put(&buf)
		}
	}
	if err := appendParts(l.backend.Append, buf, end); err != nil {
		return nil, err
	}
	commit.End = *end
	return commit, nil
}
