package channel

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/deliver"
	"ebb/engine/fault"
	"ebb/engine/hooks"
	"ebb/engine/project"
	"ebb/engine/receive"
	"ebb/eventlog"
	"ebb/projections"
)

// Set is every channel of the project.
type Set struct {
	Log       *eventlog.Log
	Store     *projections.Store
	Settings  *project.Tracker
	Auditor   *auditlog.Auditor
	Hooks     *hooks.Set
	Alarms    *alarm.Set
	Logger    *slog.Logger
	Receiver  *receive.Receiver
	Deliverer *deliver.Deliverer

	run       atomic.Pointer[run] // nil unless the engine is running
	reloading sync.Mutex

	mu       sync.RWMutex
	channels map[string]*Channel
}

// Adopt adds the channels that are new in the settings. It starts none.
func (s *Set) Adopt(p *project.Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.channels == nil {
		s.channels = map[string]*Channel{}
	}
	for _, settings := range p.Channels {
		if s.channels[settings.Name] == nil {
			s.channels[settings.Name] = s.newChannel(p.Project, settings)
		}
	}
}

// Get returns a channel, or nil.
func (s *Set) Get(name string) *Channel {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.channels[name]
}

// Named finds a channel that a caller named, even one that was added a moment ago.
func (s *Set) Named(ctx context.Context, name string) (*Channel, error) {
	if s.Get(name) == nil {
		_ = s.Settings.CatchUp(ctx) // its alarm says what went wrong
	}
	if c := s.Get(name); c != nil {
		return c, nil
	}
	return nil, fault.NoSuchChannel(name)
}

// All returns the channels, by name.
func (s *Set) All() []*Channel {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.channels), func(a, b *Channel) int { return strings.Compare(a.Name, b.Name) })
}

// Outbox returns that of a channel, or nil.
func (s *Set) Outbox(name string) *deliver.Outbox {
	if c := s.Get(name); c != nil {
		return c.outbox
	}
	return nil
}

// Send hands a request to its channel's Inbox.
func (s *Set) Send(ctx context.Context, caller access.Caller, req receive.SendRequest) (receive.SendResult, error) {
	if caller.Local {
		s.Settings.AwaitEdit(ctx) // so that the rules under which a command stores are on record first
	}
	c, err := s.Named(ctx, req.Channel)
	if err != nil {
		return receive.SendResult{}, err
	}
	return c.Inbox.Send(ctx, caller, req)
}

// TakeOver stores in a channel what another hands over.
func (s *Set) TakeOver(ctx context.Context, name string, h deliver.HandOver) error {
	c := s.Get(name)
	if c == nil {
		return fault.NoSuchChannel(name)
	}
	return c.Inbox.TakeOver(ctx, h)
}

// NoteDeleted counts rows that are gone.
func (s *Set) NoteDeleted(name string, rows []*projections.Row) {
	s.Receiver.ForgetDeleted(rows)
	if c := s.Get(name); c != nil {
		c.deleted.Add(uint64(len(rows)))
	}
}

// RecoverStages finishes the deliveries to files that a stop cut short.
func (s *Set) RecoverStages() {
	for _, c := range s.All() {
		c.outbox.RecoverStages()
	}
}

// Close closes the connections that no worker has.
func (s *Set) Close() {
	for _, c := range s.All() {
		c.outbox.CloseDirect()
	}
	s.Deliverer.Lookups.Close()
}

// recordScripts loads every script in use, and audits those that changed. If instead is not nil, it
// takes the place of its channel's wiring, and only its own failure to load is an error.
func (s *Set) recordScripts(instead *wiring) error {
	all, err := s.Hooks.Project.Hooks()
	if err != nil {
		return err
	}
	hashes := map[string]string{}
	for _, c := range s.All() {
		w := c.wiring.Load()
		if instead != nil && instead.settings.Name == c.Name {
			w = instead
		}
		scripts, scriptErr := w.pipeline()
		own, hookErr := w.hooks.Hooks()
		if err := cmp.Or(scriptErr, hookErr); err != nil && (instead == nil || w == instead) {
			return err
		}
		maps.Copy(hashes, scripts.Files)
		all = slices.Concat(all, own)
	}
	for _, h := range all {
		maps.Copy(hashes, h.Files)
	}
	return s.Auditor.RecordConfig(s.Settings.Current(), hashes)
}
