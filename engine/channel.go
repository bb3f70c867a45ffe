package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/eventlog/event"
	"ebb/projections"
)

// The states of a channel.
const (
	stateRunning = "running"
	statePaused  = "paused"
	stateStopped = "stopped"
	stateHalted  = "halted"
	stateRemoved = "removed"
)

// channel is one channel of the project, whether or not its source and workers run.
type channel struct {
	e    *Engine
	name string

	wiring atomic.Pointer[wiring]
	schema atomic.Pointer[schema]
	// reading is read-held from reading a message's fields until it is
	// committed, so that a derivation cannot miss one read by an old schema.
	reading sync.RWMutex
	state   atomic.Pointer[string]
	// closing is set while a stopped source answers the messages it has in flight.
	closing atomic.Bool

	// completing makes deliveries finish one at a time, where the last of them drops the content.
	completing sync.Mutex
	// passing is held while a message that is not stored goes to the destinations in direct.
	passing   sync.Mutex
	direct    map[string]connector.Destination
	filePause time.Duration // only the file source uses it

	// finishing is the workers that were last told to stop.
	finishing atomic.Pointer[[]*worker]

	switching sync.Mutex // held for an operator's whole action on the channel
	control   sync.Mutex // guards the rest
	source    *source
	workers   map[string]*worker

	received, delivered, failed, deleted atomic.Uint64
}

// wiring is the settings that only a reload changes. A command that runs no script loads none.
type wiring struct {
	settings *config.Channel
	pipeline func() (*pipeline, error)
	hooks    func() ([]*hook, error)
}

func (e *Engine) newWiring(p *config.Project, settings *config.Channel) *wiring {
	return &wiring{
		settings: settings,
		pipeline: sync.OnceValues(func() (*pipeline, error) { return loadPipeline(p, settings) }),
		hooks:    sync.OnceValues(func() ([]*hook, error) { return e.startHooks(p, settings.Hooks) }),
	}
}

func newChannel(e *Engine, p *config.Project, settings *config.Channel) *channel {
	c := &channel{e: e, name: settings.Name, workers: map[string]*worker{}}
	c.wiring.Store(e.newWiring(p, settings))
	c.state.Store(new(cmp.Or(projections.Look(e.store, func(s *event.Checkpoint) string { return s.Switched[c.name] }), stateRunning)))
	return c
}

func (c *channel) use(s *schema) {
	if old := c.schema.Swap(s); old != nil && old.derivation != s.derivation {
		c.reading.Lock()
		c.reading.Unlock() //nolint:staticcheck // the point is to wait for those who read by the old one
	}
}

func (c *channel) settings() *config.Channel { return c.wiring.Load().settings }

// dropsAfterDelivery follows the rules, not the wiring, since it says how long content is kept.
func (c *channel) dropsAfterDelivery() bool {
	return c.schema.Load().settings.Storage == config.StorageDropAfterDelivery
}

func (c *channel) passesThrough() bool { return c.settings().Storage == config.StorageNone }

func (e *Engine) channel(name string) *channel { return (*e.channels.Load())[name] }

// namedChannel finds a channel that a caller named, even one added since the project was last read.
func (e *Engine) namedChannel(ctx context.Context, name string) (*channel, error) {
	if e.channel(name) == nil {
		e.takeUpEdits(ctx)
	}
	if c := e.channel(name); c != nil {
		return c, nil
	}
	return nil, noSuchChannel(name)
}

func (e *Engine) allChannels() []*channel {
	return slices.SortedFunc(maps.Values(*e.channels.Load()), func(a, b *channel) int { return strings.Compare(a.name, b.name) })
}

func (e *Engine) charset(channel string) string {
	if c := e.channel(channel); c != nil {
		return c.schema.Load().settings.Charset
	}
	return ""
}

func (c *channel) alarm(code, message string) { c.e.raise(code, c.name, message) }

func (c *channel) hasDestination(name string) bool {
	return slices.ContainsFunc(c.settings().Destinations, func(d config.Destination) bool { return d.Name == name })
}
