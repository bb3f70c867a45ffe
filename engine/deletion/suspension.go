package deletion

import (
	"sync"
	"time"

	"ebb/engine/alarm"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

const (
	// MaxJump is how far the wall clock may run ahead of elapsed time in one step.
	MaxJump = 10 * time.Minute
	// MaxDowntime is the longest gap since the last event that a start takes on trust.
	MaxDowntime = time.Duration(retention.Week)
	// UntilLifted is a suspension that only a sweep run by hand ends.
	UntilLifted = 100 * time.Duration(retention.Year)
	// suspendFor is the running time for which scheduled sweeps then wait.
	suspendFor = time.Duration(retention.Day)
)

// clockWatch watches the wall clock. One that has jumped forward would make everything due at once.
type clockWatch struct {
	mu         sync.Mutex
	wall, seen time.Time     // one moment, on the wall clock and on the monotonic one
	served     time.Duration // of running, since the suspension was last committed
}

// Suspension says why scheduled sweeps wait, and for how much more running time.
func (d *Deleter) Suspension() event.SweepsSuspended {
	return projections.Look(d.Store, func(s *event.Checkpoint) event.SweepsSuspended { return s.Suspension })
}

func (d *Deleter) setSuspension(s event.SweepsSuspended) error {
	d.clock.served = 0
	if err := d.Log.Append(&s); err != nil {
		return err
	}
	return d.Store.Applied()
}

func (d *Deleter) suspend() error {
	if d.Suspension().Remaining > suspendFor.Milliseconds() {
		return nil // a longer one stands
	}
	d.Logger.Error("alarm", "code", alarm.ClockJumped, "cause",
		"the clock is far ahead of the last event, so scheduled sweeps wait")
	return d.setSuspension(event.SweepsSuspended{Code: alarm.ClockJumped, Remaining: suspendFor.Milliseconds()})
}

// CheckDowntime suspends sweeps if the last event is implausibly old. It must come before any commit.
func (d *Deleter) CheckDowntime() error {
	d.clock.wall, d.clock.seen = d.Now().Round(0), time.Now()
	if last := d.Store.LastCommit(); last != 0 && d.clock.wall.Sub(time.UnixMilli(last)) > MaxDowntime {
		return d.suspend()
	}
	return nil
}

// WatchClock compares the two clocks, and counts a standing suspension down. It
// returns the wall time that it checked.
func (d *Deleter) WatchClock() (time.Time, error) {
	c := &d.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	wall, seen := d.Now().Round(0), time.Now()
	elapsed := seen.Sub(c.seen)
	jumped := wall.Sub(c.wall)-elapsed > MaxJump
	c.wall, c.seen = wall, seen
	if jumped {
		return wall, d.suspend()
	}
	if remaining := d.Suspension().Remaining; remaining > 0 {
		c.served += elapsed
		if c.served > time.Hour || c.served.Milliseconds() >= remaining {
			return wall, d.commitServed()
		}
	}
	return wall, nil
}

func (d *Deleter) commitServed() error {
	s := d.Suspension()
	s.Remaining -= d.clock.served.Milliseconds()
	if s.Remaining <= 0 {
		s = event.SweepsSuspended{}
	}
	return d.setSuspension(s)
}

// SaveSuspension commits the running time that has been served.
func (d *Deleter) SaveSuspension() error {
	d.clock.mu.Lock()
	defer d.clock.mu.Unlock()
	if d.clock.served == 0 {
		return nil
	}
	return d.commitServed()
}

// LiftSuspension is for a sweep run by hand: whoever runs it vouches for the clock.
func (d *Deleter) LiftSuspension() error {
	d.clock.mu.Lock()
	defer d.clock.mu.Unlock()
	d.clock.wall, d.clock.seen = d.Now().Round(0), time.Now()
	if d.Suspension().Remaining == 0 {
		return nil
	}
	return d.setSuspension(event.SweepsSuspended{})
}

// Serve counts running time against a suspension.
func (d *Deleter) Serve(running time.Duration) {
	d.clock.mu.Lock()
	defer d.clock.mu.Unlock()
	d.clock.served += running
}
