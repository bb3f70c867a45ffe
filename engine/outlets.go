package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"ebb/engine/admin"
	"ebb/engine/forward"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// outlets is where audit entries and events go: the forwarders and the hooks.
type outlets struct {
	hooksOnce sync.Once
	hooks     []*hook // the project's
	hooksErr  error

	denials atomic.Pointer[admin.Denials] // of NATS logins

	mu         sync.Mutex
	started    []*hook // every hook that may need closing
	forwarders map[string]*forward.Forwarder
}

func (e *Engine) projectHooks() ([]*hook, error) {
	o := &e.outlets
	o.hooksOnce.Do(func() { o.hooks, o.hooksErr = e.startHooks(e.opened, e.opened.Hooks) })
	return o.hooks, o.hooksErr
}

// A forwarder's cursor has its name, and a hook's this prefix too.
const hookCursor = "hook:"

// cursorNames lists the readers of the audit log that keep a cursor in the store.
func (e *Engine) cursorNames() (names []string) {
	for _, f := range e.opened.Forward {
		names = append(names, f.Name)
	}
	for _, h := range e.opened.Hooks {
		if h.Wants("audit") {
			names = append(names, hookCursor+h.Name)
		}
	}
	return names
}

// openForwarders makes a forwarder for each of cursorNames, the first time it is called.
func (e *Engine) openForwarders() (map[string]*forward.Forwarder, error) {
	hooks, err := e.projectHooks()
	o := &e.outlets
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.forwarders != nil {
		return o.forwarders, nil
	}
	o.forwarders = map[string]*forward.Forwarder{}
	options := forward.Options{Log: e.Log}
	for _, settings := range e.opened.Forward {
		if f, openErr := forward.Open(settings, entries{e.store}, cursor{e, settings.Name}, options); openErr != nil {
			err = errors.Join(err, openErr)
		} else {
			o.forwarders[settings.Name] = f
		}
	}
	for _, h := range hooks {
		target := forward.Each(h.sendEntry)
		if !h.wants("audit") {
			target = func(context.Context, []byte) error { return nil } // its cursor must still move, or no entry could be pruned
		}
		if name := hookCursor + h.settings.Name; h.settings.Wants("audit") {
			o.forwarders[name] = forward.New(name, entries{e.store}, cursor{e, name}, target, options)
		}
	}
	return o.forwarders, err
}

func (e *Engine) forwardLoop(ctx context.Context) {
	forwarders, err := e.openForwarders()
	if err != nil {
		e.raise(alarmForward, "", err.Error())
	}
	var all sync.WaitGroup
	for _, f := range forwarders {
		all.Go(func() { f.Run(ctx) })
	}
	all.Wait()
}

// closeOutlets passes on what it can in a moment. The rest stays behind the cursors.
func (e *Engine) closeOutlets() {
	if denials := e.outlets.denials.Load(); denials != nil {
		denials.Flush()
		_ = e.store.FlushedAll() // closing the store reports it
	}
	behind := false
	for _, name := range e.cursorNames() {
		behind = behind || e.cursor(name) < e.store.AuditHead().ID
	}
	var all sync.WaitGroup
	if behind && len(e.opened.Unset) == 0 {
		forwarders, err := e.openForwarders()
		if err != nil {
			e.Log.Warn("audit entries wait for the next start", "error", err)
		}
		ctx, cancel := context.WithTimeout(context.Background(), farewell)
		defer cancel()
		for name, f := range forwarders {
			all.Go(func() {
				if err := f.Drain(ctx); err != nil {
					e.Log.Warn("audit entries wait for the next start", "forwarder", name, "error", err)
				}
			})
		}
		all.Wait()
	}
	for _, f := range e.outlets.forwarders {
		f.Close()
	}
	for _, h := range e.outlets.started {
		all.Go(h.close)
	}
	all.Wait()
}

// entries is the audit log as a forward.Source.
type entries struct{ store *projections.Store }

func (s entries) After(_ context.Context, id uint64, limit int) ([][]byte, error) {
	return s.store.AuditLines(id, limit)
}

func (s entries) Wait(ctx context.Context, id uint64) error {
	changed, stop := s.store.WatchAudit()
	defer stop()
	for {
		if lines, err := s.store.AuditLines(id, 1); len(lines) > 0 || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// cursor keeps a forwarder's place as events.
type cursor struct {
	e    *Engine
	name string
}

func (e *Engine) cursor(name string) uint64 {
	return projections.Look(e.store, func(s *event.Checkpoint) uint64 { return s.Cursors[name] })
}

func (c cursor) Load(context.Context) (uint64, error) {
	err := c.e.store.Applied()
	return c.e.cursor(c.name), err
}

func (c cursor) Save(_ context.Context, id uint64) error {
	return c.e.log.Append(&event.Forwarded{Name: c.name, Through: id})
}

// relay copies to AUDIT the flushed entries that it lacks.
func (e *Engine) relay(ctx context.Context) error {
	e.relaying.Lock()
	defer e.relaying.Unlock()
	relayed, err := e.log.Relayed()
	for err == nil {
		var lines [][]byte
		if lines, err = e.store.AuditLines(relayed, 256); len(lines) == 0 {
			break
		}
		for _, line := range lines {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := e.log.Relay(line); err != nil {
				return err
			}
			relayed = audit.LineID(line)
		}
	}
	return err
}

func (e *Engine) relayLoop(ctx context.Context) {
	changed, stop := e.store.WatchAudit()
	defer stop()
	for ctx.Err() == nil {
		if err := e.relay(ctx); err != nil && ctx.Err() == nil {
			e.Log.Error("audit entries are still to be copied to AUDIT", "error", err)
			sleep(ctx, 5*time.Second)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
