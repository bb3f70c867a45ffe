package script

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
)

// HookContext is where a hook runs.
type HookContext struct {
	Dir     string       // context.dir, and what relative paths start from
	Channel string       // empty for a project's hook
	Log     *slog.Logger // gets console output and failures in the background; nil discards them
}

// Hook is a loaded hook module. It is safe for concurrent use: calls take turns.
type Hook struct {
	bundle  *bundle
	options json.RawMessage
	where   HookContext

	hasOnEvent, hasBeforeDelete bool

	life  context.Context
	close context.CancelFunc
	turn  chan struct{}
	loop  *loop // guarded by turn
}

// LoadHook bundles the module at path and calls its default export. A fault in the script is an *Error.
func LoadHook(path string, options json.RawMessage, where HookContext) (*Hook, error) {
	b, err := newBundle(path, hookModules)
	if err != nil {
		return nil, err
	}
	if len(options) == 0 || string(options) == "null" {
		options = json.RawMessage("{}")
	}
	if where.Log == nil {
		where.Log = slog.New(slog.DiscardHandler)
	}
	h := &Hook{bundle: b, options: options, where: where, turn: make(chan struct{}, 1)}
	h.life, h.close = context.WithCancel(context.Background())
	ctx, cancel := context.WithTimeout(h.life, TimeLimit)
	defer cancel()
	if e := h.start(ctx); e != nil {
		h.close()
		return nil, atLoad(e)
	}
	h.hasOnEvent, h.hasBeforeDelete = h.loop.methods[onEvent] != nil, h.loop.methods[beforeDelete] != nil
	return h, nil
}

// Files lists the absolute path of the module and of every file it imports, sorted.
func (h *Hook) Files() []string { return slices.Clone(h.bundle.files) }

// HasOnEvent reports whether the hook listens to events.
func (h *Hook) HasOnEvent() bool { return h.hasOnEvent }

// HasBeforeDelete reports whether the hook must be asked before a deletion.
func (h *Hook) HasBeforeDelete() bool { return h.hasBeforeDelete }

// OnEvent gives the hook one event, a JSON object, and waits until it has dealt with it or ctx ends.
func (h *Hook) OnEvent(ctx context.Context, event json.RawMessage) error {
	if !h.hasOnEvent {
		return nil
	}
	return h.call(ctx, onEvent, event)
}

// BeforeDelete gives the hook a JSON array of the records about to go. After an error they must be kept.
func (h *Hook) BeforeDelete(ctx context.Context, records json.RawMessage) error {
	if !h.hasBeforeDelete {
		return nil
	}
	return h.call(ctx, beforeDelete, records)
}

// Close ends the hook's timers and requests. Later calls fail.
func (h *Hook) Close() { h.close() }

func (h *Hook) call(ctx context.Context, method string, argument json.RawMessage) error {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return h.bundle.late()
	}
	if h.life.Err() != nil {
		return errors.New("the hook is closed")
	}
	if ctx.Err() != nil {
		return h.bundle.late()
	}
	if h.loop.ctx.Err() != nil {
		if e := h.start(ctx); e != nil {
			return e
		}
	}
	if e := h.loop.invoke(ctx, method, argument); e != nil {
		return e
	}
	return nil
}

// start replaces the loop, as after a call that had to be stopped.
func (h *Hook) start(ctx context.Context) *Error {
	h.loop = newLoop(h.life, h.bundle, h.where)
	e := h.loop.instantiate(ctx, h.options)
	if e != nil {
		h.loop.end()
	}
	return e
}

func (b *bundle) late() *Error {
	return b.fail(TimedOut, "", "look for a loop that never ends, or a wait on something that does not answer")
}
