package channel

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"ebb/engine/alarm"
	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/connector/registry"
	"ebb/engine/deliver"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
)

// finishTimeout is how long a delivery in flight may take once the engine has been told to stop.
const finishTimeout = 10 * time.Second

// source is a channel's source while it is open.
type source struct {
	connector.Source
	settings config.Source
	stop     context.CancelFunc
	done     chan struct{}
	err      error
}

// converge opens and closes the source and the workers until they are as a
// state and the channel's settings ask. What is as it should be is left running.
func (c *Channel) converge(state string, r *run) error { return c.convergeOn(state, r, nil) }

// convergeOn is converge, given the source that the settings ask for if that is bound already.
func (c *Channel) convergeOn(state string, r *run, bound connector.Source) error {
	c.control.Lock()
	defer c.control.Unlock()
	if r.stopping.Load() {
		state = Stopped
	}
	settings := c.Settings()
	var destinations []config.Destination
	if state == Running && !r.DryRun && !c.outbox.PassesThrough() {
		paused := func(d config.Destination) bool { return c.outbox.Paused(d.Name) }
		destinations = slices.DeleteFunc(slices.Clone(settings.Destinations), paused)
		if scripts, needed := c.outbox.ScriptQueue(); needed {
			destinations = append(slices.Clip(destinations), scripts)
		}
	}
	wanted := settings.Source
	if !wantsSource(state, wanted, r.Mode) {
		wanted = nil
	}

	if !maps.Equal(c.formatValues, settings.FormatValues) {
		// A source or a worker keeps the format that it was opened with.
		c.stopWorkers(nil, state == Halted, r.stopping.Load())
		if c.source != nil {
			c.closeSource(state == Halted)
		}
		c.formatValues = settings.FormatValues
	}
	c.stopWorkers(destinations, state == Halted, r.stopping.Load())
	if c.source != nil && (wanted == nil || wait.Closed(c.source.done) || !reflect.DeepEqual(c.source.settings, *wanted)) {
		c.closeSource(state == Halted)
	}
	var err error
	if c.source == nil && wanted != nil {
		if bound == nil {
			bound, err = c.bind(settings, r)
		}
		if err == nil {
			c.runSource(bound, *wanted, r)
		}
	} else if bound != nil {
		_ = bound.Close()
	}
	// A source that cannot open holds back no delivery, unless it stops the engine from starting.
	for _, d := range destinations {
		if c.workers[d.Name] != nil || (err != nil && !r.ready.Load()) {
			continue
		}
		// The worker before it may have committed deliveries that their rows do not show yet.
		_ = c.set.Store.Applied() // a store that has failed raises its own alarm
		w, workerErr := c.outbox.StartWorker(d, c.lastPass(d, r))
		err = errors.Join(err, workerErr)
		if workerErr == nil {
			c.workers[d.Name] = w
		}
	}
	return err
}

// wantsSource reports whether a channel in a state has its source open. A run under Once opens only one that polls.
func wantsSource(state string, s *config.Source, mode Mode) bool {
	receives := state == Running || state == Paused
	return receives && s != nil && (s.Polls || !mode.Once)
}

// bindAhead opens the source that a reload asks for while the old one still
// runs, so that a port which is taken costs no connection. It returns nil if
// the source stays as it is, or needs the old one's port.
func (c *Channel) bindAhead(settings *config.Channel) (connector.Source, error) {
	c.control.Lock()
	defer c.control.Unlock()
	r, wanted := c.set.run.Load(), settings.Source
	if r == nil || c.source == nil || wanted == nil || wanted.Listens.Port == c.source.settings.Listens.Port {
		return nil, nil
	}
	return c.bind(settings, r)
}

func (c *Channel) stopWorkers(keep []config.Destination, halt, engineStopping bool) {
	var stopping []*deliver.Worker
	for name, w := range c.workers {
		if slices.ContainsFunc(keep, func(d config.Destination) bool { return reflect.DeepEqual(d, w.Settings) }) {
			continue
		}
		delete(c.workers, name)
		stopping = append(stopping, w)
		if halt {
			w.Halt()
		} else if engineStopping {
			defer time.AfterFunc(finishTimeout, w.Halt).Stop()
		}
		w.Finish()
	}
	c.finishing.Store(&stopping)
	for _, w := range stopping {
		<-w.Done()
	}
}

// interrupt abandons the deliveries that a stop or a pause is waiting for, so that a halt need not wait behind it.
func (c *Channel) interrupt() {
	if workers := c.finishing.Load(); workers != nil {
		for _, w := range *workers {
			w.Halt()
		}
	}
}

func (c *Channel) bind(settings *config.Channel, r *run) (connector.Source, error) {
	p := c.set.Settings.Current().Project
	return registry.OpenSource(*settings.Source, connector.SourceOptions{
		Project:    p,
		Format:     settings.MessageFormat(),
		MaxMessage: p.Limits.MaxMessage,
		Receiver:   c.Inbox,
		Log:        c.set.Logger.With("channel", c.Name),
		Alarm:      c.alarm,
		DryRun:     r.DryRun,
	})
}

func (c *Channel) runSource(opened connector.Source, settings config.Source, r *run) {
	ctx, stop := context.WithCancel(context.Background())
	s := &source{Source: opened, settings: settings, stop: stop, done: make(chan struct{})}
	c.source = s
	c.open.Store(s)
	go func() {
		defer close(s.done)
		if r.Once {
			s.err = s.Drain(ctx)
		} else if err := s.Run(ctx); err != nil && ctx.Err() == nil {
			c.alarm(alarm.SourceDown, "the source has stopped: "+err.Error())
		}
	}()
}

func (c *Channel) closeSource(halt bool) {
	c.source.stop()
	if halt {
		_ = c.source.Close()
	}
	<-c.source.done
	_ = c.source.Close()
	c.source = nil
	c.open.Store(nil)
	if !c.set.Ready() {
		return // the engine is stopping, and nobody must be told that the alarms have ended
	}
	for _, code := range connector.SourceAlarms {
		c.set.Alarms.Withdraw(code, c.Name, "") // the next source raises those that still hold
	}
}

func (c *Channel) awaitSource(ctx context.Context) error {
	c.control.Lock()
	s := c.source
	c.control.Unlock()
	if s == nil {
		return nil
	}
	select {
	case <-s.done:
		if errors.Is(s.err, context.Canceled) {
			return nil
		}
		return s.err
	case <-ctx.Done():
		return nil
	}
}

// lastPass returns what tells a worker that nothing more will come, or nil if the run is not Once. The caller holds control.
func (c *Channel) lastPass(d config.Destination, r *run) chan struct{} {
	if !r.Once {
		return nil
	}
	c.lastPasses[d.Name] = make(chan struct{})
	return c.lastPasses[d.Name]
}

// drain has the workers finish, and waits for them: first the one that runs scripts, since it feeds the others.
func (c *Channel) drain(ctx context.Context) error {
	c.control.Lock()
	workers, lastPasses := maps.Clone(c.workers), maps.Clone(c.lastPasses)
	c.control.Unlock()
	for _, scripts := range []bool{true, false} {
		if err := c.set.Store.Flushed(); err != nil {
			return err
		}
		var finishing sync.WaitGroup
		for name, w := range workers {
			if scripts != (name == event.ScriptQueue) {
				continue
			}
			close(lastPasses[name])
			finishing.Go(func() {
				select {
				case <-w.Done():
				case <-ctx.Done():
				}
			})
		}
		finishing.Wait()
	}
	return nil
}
