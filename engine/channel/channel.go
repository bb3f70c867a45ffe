// Package channel owns the start, stop and reload of channels: it joins a source to an Inbox, and workers to an Outbox.
package channel

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"ebb/engine/config"
	"ebb/engine/deliver"
	"ebb/engine/hooks"
	"ebb/engine/pipeline"
	"ebb/engine/receive"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
	"ebb/projections"
)

// The states of a channel.
const (
	Running = "running"
	Paused  = "paused"
	Stopped = "stopped"
	Halted  = "halted"
	Removed = "removed"
)

// Channel is one channel of the project, whether or not its source and workers run.
type Channel struct {
	Name  string
	Inbox *receive.Inbox

	set     *Set
	outbox  *deliver.Outbox
	deleted atomic.Uint64

	wiring atomic.Pointer[wiring]
	state  atomic.Pointer[string]
	// closing is set while a stopped source answers the messages it has in flight.
	closing atomic.Bool
	// finishing is the workers that were last told to stop.
	finishing atomic.Pointer[[]*deliver.Worker]
	// open is a copy of the field source, for readers that must not wait for the lock control.
	open atomic.Pointer[source]
	// incomplete is set while a source or a destination cannot be opened.
	incomplete atomic.Bool

	switching sync.Mutex // held for an operator's whole action on the channel
	control   sync.Mutex // guards the rest
	source    *source
	workers   map[string]*deliver.Worker
	// formatValues are the format's settings that source and workers were opened with.
	formatValues map[string]string
	// lastPasses is used under Once. Closing a worker's entry tells it that nothing more will come.
	lastPasses map[string]chan struct{}
}

// wiring is the settings, scripts and hooks that only a reload changes. A command that runs no script loads none.
type wiring struct {
	project  *config.Project
	settings *config.Channel
	pipeline func() (*pipeline.Pipeline, error)
	hooks    *hooks.Group
}

func (s *Set) newWiring(p *config.Project, settings *config.Channel) *wiring {
	return &wiring{
		project:  p,
		settings: settings,
		pipeline: sync.OnceValues(func() (*pipeline.Pipeline, error) { return pipeline.Load(p, settings, s.Deliverer.Lookups) }),
		hooks:    hooks.NewGroup(p, settings.Hooks, s.Logger),
	}
}

func (s *Set) newChannel(p *config.Project, settings *config.Channel) *Channel {
	c := &Channel{Name: settings.Name, set: s, workers: map[string]*deliver.Worker{}, lastPasses: map[string]chan struct{}{}}
	c.outbox = s.Deliverer.NewOutbox(c.Name, c)
	c.Inbox = s.Receiver.NewInbox(c.Name, c, c.outbox)
	c.use(s.newWiring(p, settings))
	switched := projections.Look(s.Store, func(state *event.Checkpoint) string { return state.Switched[c.Name] })
	c.state.Store(new(cmp.Or(switched, Running)))
	return c
}

// use puts a wiring in place, and returns the one before it.
func (c *Channel) use(w *wiring) *wiring {
	c.set.Hooks.Use(c.Name, w.hooks)
	return c.wiring.Swap(w)
}

// Settings returns those that the channel was last loaded with.
func (c *Channel) Settings() *config.Channel { return c.wiring.Load().settings }

// Pipeline returns the scripts that the channel was last loaded with.
func (c *Channel) Pipeline() (*pipeline.Pipeline, error) { return c.wiring.Load().pipeline() }

// State returns what an operator last asked for.
func (c *Channel) State() string { return *c.state.Load() }

// Started reports whether a running engine has acted on the channel's settings.
func (c *Channel) Started() bool { return c.finishing.Load() != nil }

// Totals returns the channel's counts since the engine started.
func (c *Channel) Totals() Totals {
	return Totals{
		Received: c.Inbox.Received.Load(), Delivered: c.outbox.Delivered.Load(),
		Failed: c.outbox.Failed.Load(), Deleted: c.deleted.Load(),
	}
}

// Closed implements receive.Channel.
func (c *Channel) Closed() string {
	state := c.State()
	queues := state == Paused && !c.outbox.PassesThrough() && !c.outbox.Replies()
	answersInFlight := state != Paused && c.closing.Load()
	if state == Running || queues || answersInFlight {
		return ""
	}
	return state
}

// SlowSource implements receive.Channel. It watches for a stop itself, because ctx ends only a grace period after one.
func (c *Channel) SlowSource(ctx context.Context, pause time.Duration) {
	const step = 100 * time.Millisecond
	r := c.set.run.Load()
	if r == nil || r.Once {
		return
	}
	for pause > 0 && !r.stopping.Load() && c.State() == Running && wait.Sleep(ctx, step) {
		pause -= step
	}
}

func (c *Channel) alarm(code, message string) { c.set.Alarms.Raise(code, c.Name, message) }
