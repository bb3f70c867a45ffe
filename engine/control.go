package engine

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/connector/registry"
)

// finishing is how long a delivery in flight may take once the engine has been told to stop.
const finishing = 10 * time.Second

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
func (c *channel) converge(state string, r *run) error {
	c.control.Lock()
	defer c.control.Unlock()
	if r.stopping.Load() {
		state = stateStopped
	}
	settings := c.settings()
	var destinations []config.Destination
	if state == stateRunning && !r.DryRun && !c.passesThrough() {
		destinations = settings.Destinations
	}
	wanted := settings.Source
	if state != stateRunning && state != statePaused || r.Once && wanted != nil && wanted.File == nil {
		wanted = nil
	}

	c.stopWorkers(destinations, state == stateHalted, r.stopping.Load())
	if c.source != nil && (wanted == nil || !reflect.DeepEqual(c.source.settings, *wanted)) {
		c.closeSource(state == stateHalted)
	}
	var err error
	if c.source == nil && wanted != nil {
		err = c.openSource(*wanted, r)
	}
	for _, d := range destinations {
		if c.workers[d.Name] == nil && err == nil {
			var w *worker
			if w, err = c.startWorker(d, r.lastPass); err == nil {
				c.workers[d.Name] = w
			}
		}
	}
	return err
}

func (c *channel) stopWorkers(keep []config.Destination, halt, hurry bool) {
	var stopping []*worker
	for name, w := range c.workers {
		if slices.ContainsFunc(keep, func(d config.Destination) bool { return reflect.DeepEqual(d, w.settings) }) {
			continue
		}
		delete(c.workers, name)
		if stopping = append(stopping, w); halt {
			w.halt()
		} else if hurry {
			defer time.AfterFunc(finishing, w.halt).Stop()
		}
		w.finish()
	}
	c.finishing.Store(&stopping)
	for _, w := range stopping {
		<-w.done
	}
}

// interrupt abandons the deliveries that a stop or a pause is waiting for, so that a halt need not wait behind it.
func (c *channel) interrupt() {
	if workers := c.finishing.Load(); workers != nil {
		for _, w := range *workers {
			w.halt()
		}
	}
}

func (c *channel) openSource(settings config.Source, r *run) error {
	opened, err := registry.OpenSource(settings, connector.SourceOptions{
		Format: c.settings().Format, MaxMessage: c.e.project().Limits.MaxMessage,
		Receiver: c, Log: c.e.Log.With("channel", c.name), Alarm: c.alarm, DryRun: r.DryRun,
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &source{Source: opened, settings: settings, stop: stop, done: make(chan struct{})}
	c.source = s
	c.alarm(alarmSource, "")
	go func() {
		defer close(s.done)
		if r.Once {
			s.err = s.Drain(ctx)
		} else if err := s.Run(ctx); err != nil && ctx.Err() == nil {
			c.alarm(alarmSource, "the source has stopped: "+err.Error())
		}
	}()
	return nil
}

func (c *channel) closeSource(halt bool) {
	if c.source.stop(); halt {
		_ = c.source.Close()
	}
	<-c.source.done
	_ = c.source.Close()
	c.source = nil
}

func (c *channel) awaitSource(ctx context.Context) error {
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

func (c *channel) awaitWorkers(ctx context.Context) error {
	c.control.Lock()
	workers := slices.Collect(maps.Values(c.workers))
	c.control.Unlock()
	for _, w := range workers {
		select {
		case <-w.done:
		case <-ctx.Done():
		}
	}
	return nil
}
