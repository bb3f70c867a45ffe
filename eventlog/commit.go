package eventlog

import (
	"errors"
	"sync"

	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/eventlog/wait"
)

// batchBytes is the size at which a batch takes no more: later callers wait.
const batchBytes = 2 << 20

// maxCommit keeps every offset within a Blob's 32 bits.
const maxCommit = 1 << 30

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
	for l.stopped == nil && (len(l.open.buf) > batchBytes || l.waitingAlone > 0 && !alone) {
		l.room.Wait()
	}
	if alone {
		l.waitingAlone++
		for l.stopped == nil && (l.busy || !l.open.empty()) {
			l.room.Wait()
		}
		l.waitingAlone--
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

// AddOpened gives the projections what a new message sealed, so that they need not decrypt it.
// The caller must not change it afterwards.
func (tx Tx) AddOpened(opened event.Opened) { tx.b.opened = append(tx.b.opened, opened) }

// Audit chains, signs and adds an entry, and returns its id.
func (tx Tx) Audit(entry audit.Entry) uint64 {
	l := tx.log
	entry.At = l.options.Now()
	var line []byte
	line, l.head.Audit = audit.Seal(entry, l.head.Audit, l.Root.Signing)
	tx.Add(&event.Audited{Line: line})
	return l.head.Audit.ID
}
