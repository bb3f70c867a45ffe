package channel

import (
	"maps"
	"path/filepath"
	"reflect"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/lookup"
	"ebb/engine/project"
	"ebb/eventlog/wait"
)

// The states of a channel that should receive, and does not.
const (
	NotListening = "not-listening"
	NotStarted   = "not-started"
)

// Observed is State, unless the engine runs and the channel does not do what that says.
func (c *Channel) Observed() string {
	state, settings, r := c.State(), c.Settings(), c.set.run.Load()
	switch open := c.open.Load(); {
	case state != Running && state != Paused, r == nil, r.Once, !r.ready.Load():
	case !c.Started() && (settings.Source != nil || len(settings.Destinations) > 0):
		return NotStarted
	case settings.Source != nil && (open == nil || wait.Closed(open.done)):
		return NotListening
	}
	return state
}

// Connections counts those that the source has open. It is nil if it is not open, or of a kind that has none.
func (c *Channel) Connections() *int {
	if open := c.open.Load(); open != nil {
		if connected, ok := open.Source.(connector.Connected); ok {
			return new(connected.Connections())
		}
	}
	return nil
}

// Retry tries again to open each source and destination that could not be opened, or has stopped.
func (s *Set) Retry() {
	for _, c := range s.All() {
		if s.Ready() && (c.incomplete.Load() || c.Observed() == NotListening) && c.switching.TryLock() {
			_ = c.apply(nil) // its alarm says why not
			c.switching.Unlock()
		}
	}
}

// Changed reports whether a reload would change what a running engine does. An edit that needs no reload is no change.
func (c *Channel) Changed() bool {
	if !c.set.Ready() {
		return false
	}
	w, p := c.wiring.Load(), c.set.Settings.Current().Project
	now := p.Channel(c.Name)
	if now == nil || c.Observed() == NotStarted {
		return true
	}
	if !reflect.DeepEqual(reloadable(w.project, w.settings), reloadable(p, now)) {
		return true
	}
	loaded := map[string]string{}
	if scripts, err := w.pipeline(); err == nil {
		maps.Copy(loaded, scripts.Files)
	}
	hooks, _ := w.hooks.Hooks() // one that did not load has no files
	for _, h := range hooks {
		maps.Copy(loaded, h.Files)
	}
	for path, hash := range loaded {
		onDisk := map[string]string{}
		if filepath.Ext(path) != ".csv" { // a lookup's table is read again without a reload
			project.HashFiles(p, []string{filepath.Join(p.Dir, path)}, onDisk)
			if onDisk[path] != hash {
				return true
			}
		}
	}
	return false
}

// reloadable is the settings of a channel that wait for a reload.
func reloadable(p *config.Project, c *config.Channel) []any {
	return []any{c.Source, c.Transform, c.Destinations, c.Hooks, c.Storage, c.FormatValues, lookup.Of(p, c)}
}
