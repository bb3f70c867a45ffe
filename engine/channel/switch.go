package channel

import (
	"context"
	"errors"
	"slices"
	"strings"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

var stateAfter = map[ChannelAction]string{Pause: Paused, Resume: Running, Stop: Stopped, Halt: Halted}

// Channel pauses, resumes, stops, halts or reloads a channel.
func (s *Set) Channel(ctx context.Context, caller access.Caller, req ChannelRequest) (ChannelResult, error) {
	action := audit.Action("channel-" + req.Action)
	if req.Action == Reload {
		return s.reload(ctx, auditlog.Entry(caller, action, s.Store.KnownChannel(req.Channel), nil), req.Channel)
	}
	c, err := s.Named(ctx, req.Channel)
	if err != nil {
		return ChannelResult{}, s.Auditor.Refuse(auditlog.Entry(caller, action, s.Store.KnownChannel(req.Channel), nil), err)
	}
	if req.Action == Halt {
		c.interrupt()
	}
	c.switching.Lock()
	defer c.switching.Unlock()
	if c.State() == Removed {
		return ChannelResult{}, s.Auditor.Refuse(auditlog.Entry(caller, action, c.Name, nil), fault.NoSuchChannel(c.Name))
	}
	if req.Destination != "" {
		return c.switchDestination(auditlog.Entry(caller, action, c.Name, nil), req.Destination, stateAfter[req.Action])
	}
	result := ChannelResult{Name: c.Name, State: stateAfter[req.Action], Previous: c.State()}
	detail := audit.Detail{"from": audit.Text(result.Previous), "to": audit.Text(result.State)}
	switched := &event.Switched{Channel: c.Name, State: result.State}
	if err := s.Auditor.Record(auditlog.Entry(caller, action, c.Name, detail), switched); err != nil {
		return result, err
	}
	c.closing.Store(req.Action == Stop && (result.Previous == Running || result.Previous == Paused))
	defer c.closing.Store(false)
	c.state.Store(&result.State)
	if err := c.apply(nil); err != nil {
		return result, fault.Errorf(fault.Failed, alarm.SourceDown, "%v", err).WithHint("mend that: the engine keeps trying")
	}
	for _, d := range c.Settings().Destinations {
		if req.Action == Resume && c.outbox.Paused(d.Name) {
			result.Held = strings.TrimPrefix(result.Held+"; destination "+d.Name+" is still paused", "; ")
		}
	}
	return result, nil
}

// switchDestination pauses or resumes one queue. The caller holds switching.
func (c *Channel) switchDestination(entry audit.Entry, name, state string) (ChannelResult, error) {
	var known []string
	for _, d := range c.Settings().Destinations {
		known = append(known, d.Name)
	}
	// One that is only in the files so far can be paused before a reload starts it.
	if edited := c.set.Settings.Current().Channel(c.Name); edited != nil {
		for _, d := range edited.Destinations {
			known = append(known, d.Name)
		}
	}
	if !slices.Contains(known, name) {
		return ChannelResult{}, c.set.Auditor.Refuse(entry, search.NoSuchDestination(name, known))
	}
	result := ChannelResult{Name: c.Name, Destination: name, State: state, Previous: Running}
	if c.outbox.Paused(name) {
		result.Previous = Paused
	}
	if state == Running && c.State() != Running {
		result.Held = "the channel is still " + c.State()
	}
	entry.Detail = audit.Detail{"destination": audit.Text(name), "from": audit.Text(result.Previous), "to": audit.Text(state)}
	if err := c.set.Auditor.Record(entry, &event.Switched{Channel: c.Name, Destination: name, State: state}); err != nil {
		return result, err
	}
	c.outbox.SetPaused(name, state == Paused)
	if c.Started() {
		_ = c.apply(nil) // its alarm says what cannot be opened, and that is tried again
	}
	return result, nil
}

// ReloadChanged reloads each channel whose files differ from what runs. One that is refused holds back no other.
func (s *Set) ReloadChanged(ctx context.Context, caller access.Caller, _ access.None) (result ReloadResult, err error) {
	if err := s.Settings.Refresh(ctx); err != nil {
		return result, s.Auditor.Refuse(auditlog.Entry(caller, audit.ChannelReload, "", nil), err)
	}
	changed := slices.DeleteFunc(s.All(), func(c *Channel) bool { return !c.Changed() })
	// Those that are gone come first, since a new one may want their ports.
	for _, gone := range []bool{true, false} {
		for _, c := range changed {
			if gone != (s.Settings.Current().Channel(c.Name) == nil) {
				continue
			}
			reloaded, err := s.reload(ctx, auditlog.Entry(caller, audit.ChannelReload, c.Name, nil), c.Name)
			if err != nil {
				result.Refused = append(result.Refused, ReloadRefusal{c.Name, fault.From(err).Code, fault.From(err).Message})
			} else {
				result.Channels = append(result.Channels, reloaded)
			}
		}
	}
	return result, nil
}

// apply makes a running engine follow the channel's state and settings.
func (c *Channel) apply(bound connector.Source) error {
	r := c.set.run.Load()
	if r == nil {
		return nil
	}
	err := c.convergeOn(c.State(), r, bound)
	c.incomplete.Store(err != nil)
	switch state := c.State(); {
	case err != nil:
		c.alarm(alarm.SourceDown, "the channel cannot start: "+err.Error())
	case state == Running || state == Paused:
		c.alarm(alarm.SourceDown, "")
	default:
		c.set.Alarms.Withdraw(alarm.SourceDown, c.Name, "")
	}
	return err
}

// rewire puts a wiring in force, or leaves the old one. The caller holds switching.
func (c *Channel) rewire(fresh *wiring) error {
	bound, err := c.bindAhead(fresh.settings)
	if err != nil {
		return err
	}
	old := c.use(fresh)
	if err := c.apply(bound); err != nil {
		c.use(old)
		_ = c.apply(nil) // its alarm says if the old one cannot start either
		return err
	}
	c.outbox.CloseDirect()
	old.hooks.Close()
	return nil
}

// reload swaps a channel's files for those on disk, or keeps the old if the new do not load or start.
func (s *Set) reload(ctx context.Context, entry audit.Entry, name string) (ChannelResult, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	result := ChannelResult{Name: name, State: Removed}
	err := s.Settings.Refresh(ctx)
	p, c := s.Settings.Current(), s.Get(name)
	if err == nil {
		err = p.Ready()
	}
	if err == nil && c == nil {
		err = fault.NoSuchChannel(name)
	}
	if err != nil {
		return result, s.Auditor.Refuse(entry, err)
	}
	entry.Channel = name

	c.switching.Lock()
	defer c.switching.Unlock()
	result.Previous = c.State()
	if p.Channel(name) == nil {
		return result, errors.Join(c.remove(ctx), s.Auditor.Record(entry))
	}
	fresh := s.newWiring(p.Project, p.Channel(name))
	if err := s.recordScripts(fresh); err != nil {
		fresh.hooks.Close()
		return result, s.Auditor.Refuse(entry, err)
	}
	if err := c.rewire(fresh); err != nil {
		fresh.hooks.Close()
		refusal := fault.Errorf(fault.Refused, "reload-failed", "%v", err).WithHint("the channel goes on as it was")
		return result, s.Auditor.Refuse(entry, refusal)
	}
	result.State = result.Previous
	return result, s.Auditor.Record(entry)
}

// remove stops a channel whose folder is gone. Its messages stay.
func (c *Channel) remove(ctx context.Context) error {
	c.state.Store(new(Removed))
	err := c.apply(nil)
	c.outbox.CloseDirect()
	c.set.Hooks.Use(c.Name, nil)
	c.wiring.Load().hooks.Close()
	c.set.mu.Lock()
	delete(c.set.channels, c.Name)
	c.set.mu.Unlock()
	return errors.Join(err, c.set.Settings.Forget(context.WithoutCancel(ctx), c.Name))
}
