package pipeline

import (
	"context"

	"github.com/aymanbagabas/go-udiff"

	"ebb/engine/config"
	"ebb/engine/format"
	"ebb/engine/lookup"
	"ebb/engine/project"
	"ebb/eventlog/event"
)

// Trial runs bodies through a channel's files without storing or sending anything.
type Trial struct {
	schema   *project.Schema
	pipeline *Pipeline
}

// NewTrial loads a channel's fields and scripts.
func NewTrial(p *config.Project, c *config.Channel, lookups *lookup.Service) (t *Trial, err error) {
	t = &Trial{}
	if t.schema, err = project.NewSchema(p, c); err == nil {
		t.pipeline, err = compile(p, c, lookups)
	}
	return t, err
}

// Run takes one body through the channel. stored is the fields that it has in the store, if it is there.
func (t *Trial) Run(ctx context.Context, call Call, stored event.Fields) (Generation, error) {
	call.Acknowledged = t.pipeline.Queued() && (t.schema.Settings.Source == nil || t.schema.Settings.Source.Reply == "")
	g, _, err := t.pipeline.Reread(ctx, t.schema, call, stored)
	return g, err
}

// Routing gives the outputs by destination: under "" on a channel that has none.
func (t *Trial) Routing(g *Generation) map[string][][]byte {
	r := map[string][][]byte{}
	for _, part := range t.pipeline.Kept(g) {
		r[""] = append(r[""], g.Parts[part])
	}
	for _, d := range g.Deliveries {
		if d.HasOutput() {
			r[d.Destination] = append(r[d.Destination], g.Parts[d.Part])
		}
	}
	return r
}

// formatFor returns the format of a destination's outputs.
func (t *Trial) formatFor(destination string) *format.Format {
	for _, b := range t.pipeline.branches {
		if b.name == destination {
			return b.format
		}
	}
	return t.pipeline.format
}

// Lines writes a destination's outputs for people to read and compare: a segment, or a JSON member, a line.
func (t *Trial) Lines(destination string, bodies [][]byte) string {
	return string(format.JoinLines(bodies, t.formatFor(destination).Lines))
}

// maxDiffed is the size above which outputs are only said to differ.
const maxDiffed = 256 << 10

// Diff compares two texts, unless they are large.
func Diff(oldName, newName, old, now string) string {
	if len(old)+len(now) > maxDiffed {
		return ""
	}
	return udiff.Unified(oldName, newName, old, now)
}
