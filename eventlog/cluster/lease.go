package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"ebb/eventlog/backend"
	"ebb/eventlog/wait"
)

const (
	// leaseTerm is how long a standby must see the lease unchanged before it
	// takes it. It times that itself, so no two clocks are compared.
	leaseTerm  = 4 * time.Second
	renewEvery = 500 * time.Millisecond
	// leaseGrace lets the holder, who could not renew either, go first after an election.
	leaseGrace = 2 * time.Second
)

// The lease's value is one of these words, and then text that no other value has.
const (
	leaseHeld      = "held"
	leaseReleased  = "released"  // after every commit had ended
	leaseAbandoned = "abandoned" // the next node must recover as after a crash
)

var (
	// ErrStandby is returned for a change by a node that has not won the lease.
	ErrStandby = errors.New("this node is a standby: only the active node changes the log and its keys")
	// ErrActiveElsewhere is returned to a node that will not stand by, once it has seen another renew the lease.
	ErrActiveElsewhere = errors.New("another node is the active one")
	// ErrLost is returned for a change by a node that has lost the lease. It is
	// also an ErrUnknownOutcome, since a write that was under way may have landed.
	ErrLost error = lostError{}
)

type lostError struct{}

func (lostError) Error() string        { return "this node is no longer the active one" }
func (lostError) Is(target error) bool { return target == backend.ErrUnknownOutcome }

// lease picks the one active node. Safety does not rest on its timing: each
// write to the log or the keys is a compare-and-set of its own.
type lease struct {
	entry kvEntry
	won   atomic.Bool
	// lost ends, with the cause, when the lease is lost.
	lost context.Context
	end  context.CancelCauseFunc
	// unclean is set if the last holder did not release the lease cleanly.
	unclean bool

	mu       sync.Mutex // held across a change
	revision uint64
	due      time.Time // when a standby may take the lease, if it is still at revision
	// validUntil is when a holder must renew before it acts outside the log.
	validUntil atomic.Pointer[time.Time]

	// noStandby is set on a node that gives up where a standby would wait: when another node is active, when
	// storage is full, and after an outage.
	noStandby   bool
	otherHolder bool      // another node has been seen to take or renew the lease
	lastRead    time.Time // when the cluster last answered a read of the lease
	refused     error     // of the last try to take a free lease

	stopRenewing func()
}

func newLease(c *client) *lease {
	l := &lease{entry: kvEntry{c, "lease", quickRequest}, unclean: true}
	l.lost, l.end = context.WithCancelCause(context.Background())
	return l
}

func (l *lease) set(ctx context.Context, word string) error {
	revision, err := l.entry.swap(ctx, l.revision, []byte(word+" "+rand.Text()))
	if err == nil {
		l.revision = revision
	}
	return err
}

// tryAcquire takes the lease if it is free or has run out. A standby calls it several times a second.
func (l *lease) tryAcquire(ctx context.Context) (won bool) {
	if l.won.Load() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	once, cancel := context.WithTimeout(ctx, quickRequest)
	defer cancel()
	word, free := l.read(once)
	first := l.revision == 0
	if !free {
		return false
	}
	l.refused = l.set(once, leaseHeld)
	if l.refused != nil {
		return false
	}
	l.unclean = !first && word != leaseReleased
	l.won.Store(true)
	// A renewal that fails ends l.lost.
	l.stopRenewing = every(l.lost, renewEvery, func(ctx context.Context) { _ = l.renew(ctx) })
	return true
}

// read gets the lease, and reports whether it may be taken. Only one goroutine calls it.
func (l *lease) read(ctx context.Context) (word string, free bool) {
	value, revision, err := l.entry.get(ctx)
	if err != nil {
		if grace := time.Now().Add(leaseGrace); grace.After(l.due) {
			l.due = grace
		}
		return "", false
	}
	word, _, _ = strings.Cut(string(value), " ")
	l.lastRead = time.Now()
	if revision != l.revision {
		l.otherHolder = word == leaseHeld && l.revision != 0
		l.revision, l.due = revision, l.lastRead.Add(leaseTerm)
	}
	return word, word != leaseHeld || !l.lastRead.Before(l.due)
}

// reasonToGiveUp returns why a node that will not stand by must give up, or nil.
func (l *lease) reasonToGiveUp() error {
	switch {
	case !l.noStandby || l.won.Load():
		return nil
	case l.otherHolder:
		return ErrActiveElsewhere
	case errors.Is(l.refused, ErrFull):
		return l.refused
	case time.Since(l.lastRead) > outage:
		return ErrUnreachable
	}
	return nil
}

// held returns nil if this node has won the lease and knows of no loss.
func (l *lease) held() error {
	if !l.won.Load() {
		return ErrStandby
	}
	return context.Cause(l.lost)
}

// renew returns nil if no other node can take the lease for half a term.
func (l *lease) renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		if err := errors.Join(l.held(), ctx.Err()); err != nil {
			return err
		}
		// Not under ctx: a renewal that was given up could land later, unknown to the next.
		start := time.Now()
		if err := l.set(l.lost, leaseHeld); err != nil {
			return l.lose(fmt.Errorf("renewing the lease: %w", err))
		}
		// An answer proves nothing if the process was frozen before it read it.
		if time.Since(start) < leaseTerm/2 {
			l.validUntil.Store(new(start.Add(leaseTerm / 2)))
			return nil
		}
	}
}

// lose ends this node's time as the active one, and returns why it ended.
func (l *lease) lose(cause error) error {
	l.end(fmt.Errorf("%w: %w", ErrLost, cause))
	return context.Cause(l.lost)
}

// release frees the lease, so that the next node need not wait for it. If it fails, the lease runs out.
func (l *lease) release(clean bool) {
	if !l.won.Load() {
		return
	}
	timeout := time.AfterFunc(slowRequest, func() { l.end(nats.ErrConnectionClosed) })
	defer timeout.Stop()
	l.stopRenewing()
	l.mu.Lock()
	defer l.mu.Unlock()
	word := leaseAbandoned
	if clean {
		word = leaseReleased
	}
	if l.lost.Err() == nil {
		_ = l.set(l.lost, word)
	}
	l.won.Store(false)
}

// every calls do after each pause, until ctx ends or stop is called. stop waits for it.
func every(ctx context.Context, pause time.Duration, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for wait.Sleep(ctx, pause) {
			do(ctx)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
