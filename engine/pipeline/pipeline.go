// Package pipeline owns a channel's scripts: from a body to what each destination is sent. It stores nothing.
package pipeline

import (
	"cmp"
	"log/slog"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"ebb/engine/config"
	"ebb/engine/format"
	"ebb/engine/lookup"
	"ebb/engine/project"
	"ebb/engine/script"
	"ebb/eventlog/event"
)

// Pipeline is a channel's scripts, with the lookups that they can use.
type Pipeline struct {
	Settings *config.Channel
	// Files has the hash of each script and lookup table, by its path in the project.
	Files map[string]string

	format, output *format.Format // of a body, and of what the channel's transform returns
	transform      *script.Transform
	branches       []branch
	scripted       bool

	service *lookup.Service
	lookups map[string]*lookup.Settings
	// overNetwork is set if a script can make a lookup that leaves the process, and ahead is the least of their bounds.
	overNetwork bool
	ahead       int
	// usesID is set once a script has asked for ctx.id.
	usesID atomic.Bool
}

// branch is one destination's own scripts.
type branch struct {
	name                        string
	format                      *format.Format
	filter, transform, response *script.Transform
	// keepsMeta is set if something reads ctx.meta when a delivery is made.
	keepsMeta bool
}

// Load compiles a channel's scripts, and checks the CSV files that they name. It refuses a channel that has a todo left.
func Load(p *config.Project, c *config.Channel, service *lookup.Service) (*Pipeline, error) {
	l, err := compile(p, c, service)
	return l, cmp.Or(refuseTodos(c), err)
}

func compile(p *config.Project, c *config.Channel, service *lookup.Service) (*Pipeline, error) {
	l := &Pipeline{
		Settings: c, Files: map[string]string{}, format: c.MessageFormat(), output: c.OutputFormat(),
		service: service,
	}
	var failure error
	var sources []string
	load := func(path string) *script.Transform {
		if path == "" || failure != nil {
			return nil
		}
		t, err := script.LoadTransform(path)
		if err != nil {
			failure = project.ScriptError(p, path, err)
			return nil
		}
		sources = append(sources, t.Files()...)
		return t
	}
	l.transform = load(c.Transform)
	for _, d := range c.Destinations {
		l.branches = append(l.branches, branch{
			name: d.Name, format: c.FormatFor(d), filter: load(d.Filter), transform: load(d.Transform),
			keepsMeta: d.UsesMeta || d.Response != "",
		})
	}
	// The scripts so far run on arrival. The others run as a delivery is made.
	l.scripted = len(sources) > 0
	l.bindLookups(p, sources)
	for i, d := range c.Destinations {
		l.branches[i].response = load(d.Response)
		if d.Script != "" && failure == nil {
			var files []string
			files, failure = senderFiles(p, c, d.Script)
			sources = append(sources, files...)
		}
	}
	project.HashFiles(p, sources, l.Files)
	return l, cmp.Or(failure, l.checkTables(sources))
}

// senderFiles checks the script of a `script` destination, and lists its files.
func senderFiles(p *config.Project, c *config.Channel, path string) ([]string, error) {
	sender, err := script.LoadSender(path, script.HookContext{
		Dir: p.Dir, Channel: c.Name, Log: slog.New(slog.DiscardHandler), Zone: p.Zone,
	})
	if err != nil {
		return nil, project.ScriptError(p, path, err)
	}
	defer sender.Close()
	return sender.Files(), nil
}

// Queued reports whether messages are stored and acknowledged first, and go through the scripts from a queue.
func (l *Pipeline) Queued() bool { return l.overNetwork }

// Ahead bounds how many messages may go through the scripts before earlier ones are delivered. 0 is no bound.
func (l *Pipeline) Ahead() int { return l.ahead }

// Scripted reports whether any script sees a message on its way to the queues.
func (l *Pipeline) Scripted() bool { return l.scripted }

// Kept is the outputs that no delivery points at, and that a channel with no destination still shows.
func (l *Pipeline) Kept(g *Generation) []int {
	if len(l.branches) > 0 || l.transform == nil {
		return nil
	}
	return g.Outputs
}

// MetaOf is ctx.meta as the channel's transform left it, each value as text.
func MetaOf(fields *event.Fields) map[string]string { return WithNoted(fields.First(), fields.Meta) }

// WithNoted returns meta or, if a script left something else in ctx.meta, that.
func WithNoted(meta map[string]string, noted []byte) map[string]string {
	if noted == nil {
		return meta
	}
	meta = map[string]string{}
	for key, value := range gjson.ParseBytes(noted).ForEach {
		meta[key.Str] = value.String()
	}
	return meta
}
