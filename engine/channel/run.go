package channel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"ebb/eventlog/wait"
)

// Mode says how the channels run.
type Mode struct {
	// Once takes what is waiting, and delivers what it can.
	Once bool
	// DryRun sends nothing, and leaves source files in place.
	DryRun bool
}

// run is the time from Start to Stop.
type run struct {
	Mode
	ready, stopping atomic.Bool
}

// Prepare loads all that a command would load only on demand, and audits it before it takes effect.
func (s *Set) Prepare() error {
	if err := s.recordScripts(nil); err != nil {
		return err
	}
	return s.Receiver.LoadDuplicates()
}

// Begin puts a mode in force, before any command is answered. Stop must follow.
func (s *Set) Begin(mode Mode) {
	s.run.Store(&run{Mode: mode})
}

// Start opens the sources and starts the workers.
func (s *Set) Start() error {
	r := s.run.Load()
	err := s.each(func(c *Channel) error { return c.converge(c.State(), r) })
	r.ready.Store(err == nil)
	return err
}

// Stop finishes what is in flight, and closes the sources.
func (s *Set) Stop() {
	r := s.run.Load()
	r.ready.Store(false)
	r.stopping.Store(true)
	_ = s.each(func(c *Channel) error { return c.converge(Stopped, r) }) // stopping opens nothing, so cannot fail
	s.run.Store(nil)
}

// Abandon gives up all that is in flight, since another node may be doing it already.
func (s *Set) Abandon() {
	r := s.run.Load()
	_ = s.each(func(c *Channel) error {
		c.interrupt()
		return c.converge(Halted, r) // which opens nothing, so cannot fail
	})
}

// Ready is false while the engine starts, stands by or stops.
func (s *Set) Ready() bool {
	r := s.run.Load()
	return r != nil && r.ready.Load() && !wait.Closed(s.Log.Lost()) && s.Log.Err() == nil
}

// Running reports whether the channels have been started.
func (s *Set) Running() bool { return s.run.Load() != nil }

// DryRun reports whether the channels run without sending.
func (s *Set) DryRun() bool {
	r := s.run.Load()
	return r != nil && r.DryRun
}

// Drain, under Once, waits for the sources to take what is there, and then for the queues:
// those of each channel after those of the channels that hand over to it.
func (s *Set) Drain(ctx context.Context) error {
	taken := s.each(func(c *Channel) error { return c.awaitSource(ctx) })
	p, channels := s.Settings.Current(), s.All()
	drains := map[string]func() error{}
	for _, c := range channels {
		drains[c.Name] = sync.OnceValue(func() error {
			for _, ancestor := range p.Ancestors(c.Name) {
				_ = drains[ancestor.Name]() // the ancestor's own goroutine reports the error
			}
			return c.drain(ctx)
		})
	}
	return errors.Join(taken, s.each(func(c *Channel) error {
		if drain := drains[c.Name]; drain != nil {
			return drain()
		}
		return nil
	}))
}

// AwaitFirstPass lets polling sources take what was waiting for them, for a few seconds at most.
func (s *Set) AwaitFirstPass(ctx context.Context) {
	var before uint64
	for range 25 {
		if !wait.Sleep(ctx, 200*time.Millisecond) {
			return
		}
		var taken uint64
		for _, c := range s.All() {
			if source := c.Settings().Source; source != nil && source.Polls {
				taken += c.Inbox.Received.Load()
			}
		}
		if taken == before {
			return
		}
		before = taken
	}
}

// each runs do for all channels at once, so that none waits for a slow one.
func (s *Set) each(do func(*Channel) error) error {
	channels := s.All()
	errs := make([]error, len(channels))
	var all sync.WaitGroup
	for i, c := range channels {
		all.Go(func() {
			if err := do(c); err != nil {
				errs[i] = fmt.Errorf("channel %s: %w", c.Name, err)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}
