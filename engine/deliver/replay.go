package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/lookup"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Replay sends messages again as a new generation.
func (d *Deliverer) Replay(ctx context.Context, caller access.Caller, req ReplayRequest) (ActionResult, error) {
	d.Settings.AwaitEdit(ctx)
	if err := d.Settings.AwaitDerived(ctx, req.Channel); err != nil {
		return ActionResult{}, err
	}
	a := action{deliverer: d, caller: caller, name: audit.Replay, targets: req.Targets}
	if req.Resend || req.isEdit() {
		a.name = audit.Resend
	}
	a.choose = func(row *projections.Row) (scope, *fault.Error) {
		switch o := d.Outbox(row.Channel); {
		case o == nil && row.Dropped != 0:
			return scope{}, fault.ContentDropped(row.ID)
		case o == nil:
			return scope{}, refuse(row, fault.CodeNoChannel, "is of a channel that is no longer in the project")
		case req.isEdit():
			return o.editScope(row, req)
		default:
			return o.replayScope(row, req)
		}
	}
	pipelines := map[string]*pipeline.Pipeline{}
	a.plan = func(row *projections.Row, s scope) (_ *change, err error) {
		switch o := d.Outbox(row.Channel); {
		case o == nil:
			return nil, fault.NoSuchChannel(row.Channel)
		case req.isEdit():
			return o.planEdit(row, s, req)
		case req.Resend:
			return o.planResend(row, s)
		default:
			if pipelines[o.name] == nil {
				if pipelines[o.name], err = o.scriptsOnDisk(); err != nil {
					return nil, err
				}
			}
			return o.planReplay(ctx, row, s, pipelines[o.name])
		}
	}
	return a.run(ctx)
}

// scriptsOnDisk is what a replay runs, so that a mended script counts whether or not an engine is
// running. New messages keep to the scripts that were loaded. An edit is audited before it runs.
func (o *Outbox) scriptsOnDisk() (*pipeline.Pipeline, error) {
	p := o.Settings.Current()
	if loaded, err := o.channel.Pipeline(); err == nil {
		now := map[string]string{}
		for path := range loaded.Files {
			project.HashFiles(p.Project, []string{filepath.Join(p.Dir, path)}, now)
		}
		if maps.Equal(now, loaded.Files) {
			return loaded, nil
		}
	}
	l, err := pipeline.Load(p.Project, o.channel.Settings(), o.Lookups)
	if err != nil {
		return nil, err
	}
	return l, o.Auditor.RecordFiles(l.Files)
}

func (o *Outbox) planReplay(ctx context.Context, row *projections.Row, about scope, l *pipeline.Pipeline) (*change, error) {
	body, err := o.Store.Content(row).Body()
	if err != nil {
		return nil, err
	}
	s := o.Settings.Current().Schema(o.name)
	if s == nil {
		return nil, fault.NoSuchChannel(o.name)
	}
	stored, err := o.Store.Fields(row)
	if err != nil {
		return nil, err
	}
	call := pipeline.Call{Body: body, ID: row.ID, Received: projections.Time(row.Received)}
	if names := about.destinations(row); len(names) == 1 && !about.whole {
		call.Only = names[0]
	}
	g, fields, err := l.Reread(ctx, s, call, stored)
	if unreachable, ok := errors.AsType[*lookup.Error](err); ok {
		return nil, fault.Errorf(fault.Unavailable, "lookup-unreachable", "message %d: %v", row.ID, unreachable).
			WithHint("replay it once that answers")
	} else if err != nil {
		return nil, err
	}
	if g.Outcome == event.Failed && !about.whole {
		fields = stored // the deliveries that stay still use them
	} else {
		g.NoteIn(s, &fields)
	}
	if !about.whole {
		if why := narrow(&g, row, about); why != nil {
			return nil, why
		}
	}
	return o.planGeneration(row, about, &event.Replayed{Outputs: l.Kept(&g)}, &g, event.Marshal(&fields))
}

// narrow keeps, of what the scripts made, only what stands for the deliveries in a scope.
func narrow(g *pipeline.Generation, row *projections.Row, s scope) *fault.Error {
	made := g.Deliveries
	texts := append(g.Errors, make([]string, len(g.Deliveries)-len(g.Errors))...)
	if g.Outcome == event.Failed {
		// The message's other deliveries stand, so the failure is that of these alone.
		for _, name := range s.destinations(row) {
			made = append(made, event.FailedDelivery(name, g.Failure.Code))
			texts = append(texts, cmp.Or(g.Failure.Text, g.Failure.Summary))
		}
	}
	g.Deliveries, g.Errors = nil, nil
	keep := func(i, inPlaceOf int) {
		kept := made[i]
		kept.For = inPlaceOf
		g.Deliveries = append(g.Deliveries, kept)
		g.Errors = append(g.Errors, texts[i])
	}
	for _, name := range s.destinations(row) {
		var fresh []int
		for i := range made {
			if made[i].Destination == name {
				fresh = append(fresh, i)
			}
		}
		old := currentOutputs(row, name)
		if !slices.ContainsFunc(old, func(i int) bool { return !s.has(i) }) {
			for _, i := range fresh {
				keep(i, 0)
			}
			continue
		}
		// Some outputs stay, so the new ones are matched with the old by their order.
		failure := slices.IndexFunc(fresh, func(i int) bool { return !made[i].HasOutput() })
		for at, i := range old {
			switch number := outputNumber(&row.Deliveries[i]); {
			case !s.has(i):
			case len(fresh) == len(old):
				keep(fresh[at], number)
			case failure >= 0:
				keep(fresh[failure], number)
			default:
				return refuse(row, "outputs-changed",
					fmt.Sprintf("had %d outputs for %s and now has %d, so which to send cannot be told: "+
						"resend or edit it; or clear it, and then replay them all", len(old), name, len(fresh)))
			}
		}
	}
	if g.Outcome == event.Failed || len(pick(row, "", always)) > len(s.picked) {
		g.Outcome, g.Failure = event.Stored, pipeline.Failure{}
	}
	return nil
}

// planResend sends stored outputs again. Those of the first generation are not even read.
func (o *Outbox) planResend(row *projections.Row, s scope) (*change, error) {
	g := pipeline.Generation{Parts: [][]byte{nil}}
	copies := slices.ContainsFunc(s.picked, func(i int) bool { return !row.Deliveries[i].Parts.IsZero() })
	if err := o.repeat(&g, row, s.picked, copies); err != nil {
		return nil, err
	}
	return o.planGeneration(row, s, &event.Replayed{}, &g, nil)
}

// repeat adds to a generation a new delivery for each of some old ones. Unless it copies their outputs, the
// generation must have no parts of its own.
func (o *Outbox) repeat(g *pipeline.Generation, row *projections.Row, indexes []int, copies bool) error {
	content := o.Store.Content(row)
	for _, i := range inOutputOrder(row, indexes) {
		old := &row.Deliveries[i]
		d := event.Delivery{
			Destination: old.Destination, Status: event.Pending, Part: old.Part, MetaPart: old.MetaPart,
			For: outputNumber(old), Edited: old.Edited,
		}
		if !old.HasOutput() {
			d.Status, d.Code = event.Failed, old.Code
		} else if copies {
			output, outputErr := content.Output(old)
			meta, metaErr := content.Meta(old)
			if err := cmp.Or(outputErr, metaErr); err != nil {
				return err
			}
			d.Part = addPart(g, output)
			d.MetaPart = 0
			if meta != nil {
				d.MetaPart = addPart(g, meta)
			}
		}
		g.Deliveries = append(g.Deliveries, d)
	}
	return nil
}

// addPart is Generation.Part where the first part only stands for the body, and so must match no empty output.
func addPart(g *pipeline.Generation, output []byte) int {
	if len(output) > 0 {
		return g.Part(output)
	}
	g.Parts = append(g.Parts, output)
	return len(g.Parts) - 1
}
