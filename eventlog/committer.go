package eventlog

import (
	"cmp"
	"errors"
	"runtime"
	"time"

	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
)

// After a failed write, the log tries again by itself at these intervals.
const firstRetry, longestRetry = 250 * time.Millisecond, 4 * time.Second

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
