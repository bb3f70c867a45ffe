// Package hooks owns the scripts and webhooks that are told what the engine does.
package hooks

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
	"ebb/engine/project"
	"ebb/engine/script"
)

// ShutdownTimeout bounds each thing that a stopping engine waits for outside the store.
const ShutdownTimeout = 2 * time.Second

// maxWaiting is how many events may wait for one hook. Past that they are
// dropped, since a hook never holds the engine up. Audit entries do not wait here: a forwarder sends them.
const maxWaiting = 65536

// Hook is a script or a webhook, with the events that wait for it.
type Hook struct {
	Settings config.Hook
	script   *script.Hook
	webhook  *forward.Webhook
	Files    map[string]string
	log      *slog.Logger

	mu      sync.Mutex
	waiting []Event
	idle    chan struct{} // nil unless a goroutine is working through waiting
	dropped int
	closed  atomic.Bool
}

// Event is an event for hooks. It holds no content.
type Event struct {
	Type        string    `json:"type"`
	At          time.Time `json:"at"`
	Channel     string    `json:"channel,omitempty"`
	Message     uint64    `json:"message,omitempty"`
	Destination string    `json:"destination,omitempty"`
	Code        string    `json:"code,omitempty"`
}

func load(p *config.Project, all []config.Hook, log *slog.Logger) (hooks []*Hook, err error) {
	for _, settings := range all {
		h := &Hook{Settings: settings, Files: map[string]string{}, log: log.With("hook", settings.Name)}
		if settings.Webhook != nil {
			h.webhook, err = forward.NewWebhook(*settings.Webhook)
		} else {
			err = h.loadScript(p)
		}
		if err != nil {
			return hooks, err
		}
		hooks = append(hooks, h)
	}
	return hooks, nil
}

func (h *Hook) loadScript(p *config.Project) (err error) {
	hookContext := script.HookContext{Dir: p.Dir, Channel: h.Settings.Channel, Log: h.log, Zone: p.Zone}
	h.script, err = script.LoadHook(h.Settings.Module, h.Settings.Options, hookContext)
	if err != nil {
		return project.ScriptError(p, h.Settings.Module, err)
	}
	project.HashFiles(p, h.script.Files(), h.Files)
	return nil
}

// Wants reports whether the hook listens for a type of event.
func (h *Hook) Wants(event string) bool {
	return h.Settings.Wants(event) && (h.webhook != nil || h.script.HasOnEvent())
}

func (h *Hook) queue(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.waiting) >= maxWaiting {
		h.dropped++
		return
	}
	h.waiting = append(h.waiting, e)
	if h.idle == nil {
		h.idle = make(chan struct{})
		go h.work()
	}
}

func (h *Hook) work() {
	for {
		h.mu.Lock()
		if h.dropped > 0 && len(h.waiting) < maxWaiting/2 {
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
		next := h.waiting[0]
		h.waiting = h.waiting[1:]
		h.mu.Unlock()
		event, _ := json.Marshal(next) // cannot fail
		if err := h.send(context.Background(), event); err != nil {
			h.log.Warn("hook-failed", "event", next.Type, "error", err)
		}
	}
}

// send gives the hook one event. Its error is safe to log.
func (h *Hook) send(ctx context.Context, event []byte) error {
	ctx, cancel := context.WithTimeout(ctx, h.Settings.Timeout)
	defer cancel()
	if h.webhook != nil {
		return h.webhook.Post(ctx, event)
	}
	return h.script.OnEvent(ctx, event)
}

// SendEntry gives the hook an audit entry: its fields, and the entry itself as it was signed.
func (h *Hook) SendEntry(ctx context.Context, line []byte) error {
	err := h.send(ctx, slices.Concat([]byte(`{"type":"audit",`), line[1:len(line)-1], []byte(`,"entry":`), line, []byte("}")))
	if _, coded := errors.AsType[*forward.Error](err); err != nil && !coded {
		h.log.Warn("hook-failed", "event", "audit", "error", err)
		return &forward.Error{Code: forward.CodeFailed, Message: err.Error()}
	}
	return err
}

// close gives the waiting events a moment, and ends the hook.
func (h *Hook) close() {
	h.mu.Lock()
	idle := h.idle
	h.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(ShutdownTimeout):
		}
	}
	if h.closed.Swap(true) {
		return
	}
	if h.webhook != nil {
		h.webhook.Close()
	} else {
		h.script.Close()
	}
}

// HasBeforeDelete reports whether the hook is asked before messages are deleted.
func (h *Hook) HasBeforeDelete() bool { return h.script != nil && h.script.HasBeforeDelete() }

// BeforeDelete asks the hook about a JSON array of records. An error keeps them.
func (h *Hook) BeforeDelete(ctx context.Context, records []byte) error {
	ctx, cancel := context.WithTimeout(ctx, h.Settings.Timeout)
	defer cancel()
	return h.script.BeforeDelete(ctx, records)
}
