package engine

import (
	"context"
	"errors"
	"maps"

	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

var switches = map[admin.ChannelAction]string{admin.Pause: statePaused, admin.Resume: stateRunning, admin.Stop: stateStopped, admin.Halt: stateHalted}

// Channel implements admin.Service.
func (e *Engine) Channel(ctx context.Context, caller admin.Caller, req admin.ChannelRequest) (admin.ChannelResult, error) {
	action := audit.Action("channel-" + req.Action)
	if req.Action == admin.Reload {
		return e.reload(ctx, entry(caller, action, e.knownChannel(req.Channel), nil), req.Channel)
	}
	c, err := e.namedChannel(ctx, req.Channel)
	if err != nil {
		return admin.ChannelResult{}, e.refuse(entry(caller, action, e.knownChannel(req.Channel), nil), err)
	}
	if req.Action == admin.Halt {
		c.interrupt()
	}
	c.switching.Lock()
	defer c.switching.Unlock()
	result := admin.ChannelResult{Name: c.name, State: switches[req.Action], Previous: *c.state.Load()}
	detail := audit.Detail{"from": audit.Text(result.Previous), "to": audit.Text(result.State)}
	if err := e.record(entry(caller, action, c.name, detail), &event.Switched{Channel: c.name, State: result.State}); err != nil {
		return result, err
	}
	c.closing.Store(req.Action == admin.Stop && (result.Previous == stateRunning || result.Previous == statePaused))
	defer c.closing.Store(false)
	c.state.Store(&result.State)
	return result, c.apply()
}

// apply makes a running engine follow the channel's state and settings.
func (c *channel) apply() error {
	r := c.e.run.Load()
	if r == nil {
		return nil
	}
	err := c.converge(*c.state.Load(), r)
	if err != nil {
		c.alarm(alarmSource, "the channel cannot start: "+err.Error())
	}
	return err
}

// reload swaps a channel's files for those on disk, or keeps the old if the new do not load or start.
func (e *Engine) reload(ctx context.Context, done audit.Entry, name string) (admin.ChannelResult, error) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	result := admin.ChannelResult{Name: name, State: stateRemoved}
	p, err := e.reread()
	if e.noteConfig(err); err == nil {
		err = p.Ready()
	}
	if err == nil && p.Channel(name) == nil && e.channel(name) == nil {
		err = noSuchChannel(name)
	}
	if err != nil {
		return result, e.refuse(done, err)
	}
	done.Channel = name

	var fresh *wiring
	if settings := p.Channel(name); settings != nil {
		fresh = e.newWiring(p.Project, settings)
	}
	scripts, err := e.scriptHashes(fresh)
	if err == nil {
		err = e.auditConfig(p, scripts)
	}
	if err == nil {
		err = explain(e.adopt(ctx, p))
	}
	if err != nil {
		e.retire(fresh)
		return result, e.refuse(done, err)
	}

	c := e.channel(name)
	c.switching.Lock()
	defer c.switching.Unlock()
	if result.Previous = *c.state.Load(); fresh == nil {
		return result, errors.Join(c.remove(), e.record(done))
	}
	old := c.wiring.Swap(fresh)
	if err := c.apply(); err != nil {
		c.wiring.Store(old)
		e.retire(fresh)
		return result, e.refuse(done, errors.Join(admin.Errorf(admin.Refused, "reload-failed", "%v", err).WithHint("the channel goes on as it was"), c.apply()))
	}
	c.closeDirect()
	e.retire(old)
	result.State = result.Previous
	return result, e.record(done)
}

// remove stops a channel whose folder is gone. Its messages stay. The caller holds sweeping.
func (c *channel) remove() error {
	c.state.Store(new(stateRemoved))
	err := c.apply()
	c.closeDirect()
	c.e.retire(c.wiring.Load())
	channels := maps.Clone(*c.e.channels.Load())
	delete(channels, c.name)
	c.e.channels.Store(&channels)
	return err
}

// retire ends the hooks of a wiring that is no longer used.
func (e *Engine) retire(w *wiring) {
	if w != nil {
		hooks, _ := w.hooks() // those that did not load are not running
		for _, h := range hooks {
			h.close()
		}
	}
}
