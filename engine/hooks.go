package engine

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ebb/engine/config"
	"ebb/engine/forward"
	"ebb/engine/script"
)

// hookQueue is how many events may wait for one hook. Past that they are
// dropped, since a hook never holds the engine up. Audit entries take another way.
const hookQueue = 65536

// hook is a script or a webhook, with the events that wait for it.
type hook struct {
	settings config.Hook
	script   *script.Hook
	webhook  *forward.Webhook
	files    map[string]string
	log      *slog.Logger

	mu      sync.Mutex
	waiting []notice
	idle    chan struct{} // nil unless a goroutine is working through waiting
	dropped int
	closed  atomic.Bool
}

// notice is an event for hooks. It holds no content.
type notice struct {
	Type        string    `json:"type"`
	At          time.Time `json:"at"`
	Channel     string    `json:"channel,omitempty"`
	Message     uint64    `json:"message,omitempty"`
	Destination string    `json:"destination,omitempty"`
	Code        string    `json:"code,omitempty"`
}

func loadHooks(p *config.Project, all []config.Hook, log *slog.Logger) (hooks []*hook, err error) {
	for _, settings := range all {
		h := &hook{settings: settings, files: map[string]string{}, log: log.With("hook", settings.Name)}
		if settings.Webhook != nil {
			h.webhook, err = forward.NewWebhook(*settings.Webhook)
		} else if h.script, err = script.LoadHook(settings.Module, settings.Options, script.HookContext{Dir: p.Dir, Channel: settings.Channel, Log: h.log}); err != nil {
			err = scriptError(p, settings.Module, err)
		} else {
			hashFiles(p, h.script.Files(), h.files)
		}
		if err != nil {
			return hooks, err
		}
		hooks = append(hooks, h)
	}
	return hooks, nil
}

func (e *Engine) startHooks(p *config.Project, settings []config.Hook) ([]*hook, error) {
	hooks, err := loadHooks(p, settings, e.Log)
	e.outlets.mu.Lock()
	defer e.outlets.mu.Unlock()
	e.outlets.started = append(slices.DeleteFunc(e.outlets.started, func(h *hook) bool { return h.closed.Load() }), hooks...)
	return hooks, err
}

// hooksOf returns the project's hooks and, if it is still there, a channel's own.
func (e *Engine) hooksOf(channel string) ([]*hook, error) {
	hooks, err := e.projectHooks()
	if c := e.channel(channel); c != nil && err == nil {
		var own []*hook
		own, err = c.wiring.Load().hooks()
		hooks = slices.Concat(hooks, own)
	}
	return hooks, err
}

func (c *channel) notify(n notice) {
	if n.Channel = c.name; len(c.settings().Hooks) > 0 || len(c.e.opened.Hooks) > 0 {
		c.e.notify(n)
	}
}

// notify queues an event for the hooks that want it: without a channel, every channel's too.
func (e *Engine) notify(n notice) {
	hooks, err := e.hooksOf(n.Channel)
	if err != nil {
		e.Log.Warn("hook-failed", "error", err)
	}
	if n.At = e.Now().UTC(); n.Channel == "" {
		for _, c := range e.allChannels() {
			own, _ := c.wiring.Load().hooks() // a start refuses hooks that do not load
			hooks = slices.Concat(hooks, own)
		}
	}
	for _, h := range hooks {
		if h.wants(n.Type) {
			h.queue(n)
		}
	}
}

func (h *hook) wants(event string) bool {
	return h.settings.Wants(event) && (h.webhook != nil || h.script.HasOnEvent())
}

func (h *hook) queue(n notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.waiting) >= hookQueue {
		h.dropped++
		return
	}
	if h.waiting = append(h.waiting, n); h.idle == nil {
		h.idle = make(chan struct{})
		go h.work()
	}
}

func (h *hook) work() {
	for {
		h.mu.Lock()
		if h.dropped > 0 && len(h.waiting) < hookQueue/2 {
			h.log.Warn("hook-behind", "dropped", h.dropped)
			h.dropped = 0
		}
		if len(h.waiting) == 0 || h.closed.Load() {
			if lost := len(h.waiting) + h.dropped; lost > 0 {
				h.log.Warn("hook-behind", "dropped", lost)
			}
			close(h.idle)
			h.waiting, h.idle = nil, nil
			h.mu.Unlock()
			return
		}
		n := h.waiting[0]
		h.waiting = h.waiting[1:]
		h.mu.Unlock()
		event, _ := json.Marshal(n) // cannot fail
		if err := h.send(context.Background(), event); err != nil {
			h.log.Warn("hook-failed", "event", n.Type, "error", err)
		}
	}
}

// send gives the hook one event. Its error is safe to log.
func (h *hook) send(ctx context.Context, event []byte) error {
	ctx, cancel := context.WithTimeout(ctx, h.settings.Timeout)
	defer cancel()
	if h.webhook != nil {
		return h.webhook.Post(ctx, event)
	}
	return h.script.OnEvent(ctx, event)
}

// sendEntry gives the hook an audit entry: its fields, and the entry itself as it was signed.
func (h *hook) sendEntry(ctx context.Context, line []byte) error {
	err := h.send(ctx, slices.Concat([]byte(`{"type":"audit",`), line[1:len(line)-1], []byte(`,"entry":`), line, []byte("}")))
	if _, coded := errors.AsType[*forward.Error](err); err != nil && !coded {
		h.log.Warn("hook-failed", "event", "audit", "error", err)
		return &forward.Error{Code: forward.CodeFailed, Message: err.Error()}
	}
	return err
}

// close gives the waiting events a moment, and ends the hook.
func (h *hook) close() {
	h.mu.Lock()
	idle := h.idle
	h.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(farewell):
		}
	}
	if h.closed.Swap(true) {
		return
	} else if h.webhook != nil {
		h.webhook.Close()
	} else {
		h.script.Close()
	}
}
