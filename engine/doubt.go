package engine

import (
	"sync"
	"time"

	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

const (
	// maxJump is how far the wall clock may run ahead of elapsed time in one step.
	maxJump = 10 * time.Minute
	// maxSleep is the longest gap since the last event that a start takes on trust.
	maxSleep = time.Duration(retention.Week)
	// doubtFor is the running time for which scheduled sweeps then wait.
	doubtFor = time.Duration(retention.Day)
)

// doubt watches the wall clock. One that has jumped forward would make everything due at once.
type doubt struct {
	mu         sync.Mutex
	wall, seen time.Time     // one moment, on the wall clock and on the monotonic one
	served     time.Duration // of running, since the doubt was last committed
}

func (e *Engine) doubted() event.Doubted {
	return projections.Look(e.store, func(s *event.Checkpoint) event.Doubted { return s.Doubt })
}

func (e *Engine) setDoubt(d event.Doubted) error {
	e.doubt.served = 0
	if err := e.log.Append(&d); err != nil {
		return err
	}
	return e.store.Applied()
}

func (e *Engine) beginDoubt() error {
	e.Log.Error("alarm", "code", alarmClock, "cause", "the clock is far ahead of the last event, so scheduled sweeps wait")
	return e.setDoubt(event.Doubted{Code: alarmClock, Remaining: doubtFor.Milliseconds()})
}

func (e *Engine) doubtLongSleep() error {
	e.doubt.wall, e.doubt.seen = e.Now().Round(0), time.Now()
	if last := e.store.LastCommit(); last != 0 && e.doubt.wall.Sub(time.UnixMilli(last)) > maxSleep {
		return e.beginDoubt()
	}
	return nil
}

// watchClock compares the two clocks, and counts a standing doubt down. It
// returns the wall time that it checked.
func (e *Engine) watchClock() (time.Time, error) {
	d := &e.doubt
	d.mu.Lock()
	defer d.mu.Unlock()
	wall, seen := e.Now().Round(0), time.Now()
	elapsed := seen.Sub(d.seen)
	jumped := wall.Sub(d.wall)-elapsed > maxJump
	d.wall, d.seen = wall, seen
	if jumped {
		return wall, e.beginDoubt()
	}
	if remaining := e.doubted().Remaining; remaining > 0 {
		if d.served += elapsed; d.served > time.Hour || d.served.Milliseconds() >= remaining {
			return wall, e.commitServed()
		}
	}
	return wall, nil
}

func (e *Engine) commitServed() error {
	d := e.doubted()
	if d.Remaining -= e.doubt.served.Milliseconds(); d.Remaining <= 0 {
		d = event.Doubted{}
	}
	return e.setDoubt(d)
}

func (e *Engine) saveDoubt() error {
	e.doubt.mu.Lock()
	defer e.doubt.mu.Unlock()
	if e.doubt.served == 0 {
		return nil
	}
	return e.commitServed()
}

// liftDoubt is for a sweep run by hand: whoever runs it vouches for the clock.
func (e *Engine) liftDoubt() error {
	e.doubt.mu.Lock()
	defer e.doubt.mu.Unlock()
	e.doubt.wall, e.doubt.seen = e.Now().Round(0), time.Now()
	if e.doubted().Remaining == 0 {
		return nil
	}
	return e.setDoubt(event.Doubted{})
}
