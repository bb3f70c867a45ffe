package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"ebb/engine/fault"
	"ebb/engine/lookup"
	"ebb/engine/project"
	"ebb/engine/script"
	"ebb/eventlog/event"
)

// Call is one message on its way through the scripts.
type Call struct {
	Body     []byte
	Reading  *project.Reading
	Received time.Time
	// ID is 0 before the message is stored.
	ID uint64
	// Only names the one destination to run for, or is "" for all.
	Only string
	// Acknowledged is set if the sender has had its answer, so that ctx.reply is an error.
	Acknowledged bool
	// Recorded answers are given in place of asking. With Offline, nothing else is asked over a network.
	Recorded []event.Lookup
	Offline  bool
	Console  func(line string)
}

// ErrNeedsID means that a script reads ctx.id, so the message must be stored before it runs.
var ErrNeedsID = errors.New("a script needs the message's id")

// run is the state of one Call.
type run struct {
	*Pipeline
	Call
	g       Generation
	answers answers
}

// Run takes a body that parsed through the scripts. What they do wrong is in the Generation. An error
// is ErrNeedsID, ctx's, or a *lookup.Error that is worth another try: none is a fault of the message.
func (l *Pipeline) Run(ctx context.Context, call Call) (Generation, error) {
	r := run{Pipeline: l, Call: call, g: Generation{Parts: append(make([][]byte, 0, 2), call.Body)}}
	if call.ID == 0 && l.usesID.Load() {
		return r.g, ErrNeedsID
	}
	err := r.all(ctx)
	if call.ID == 0 && l.usesID.Load() {
		return r.g, ErrNeedsID
	}
	r.g.Lookups = r.answers.seen
	return r.g, err
}

// Reread is Run for a stored body, which it reads by a schema first. stored is the fields that the message has.
func (l *Pipeline) Reread(
	ctx context.Context, s *project.Schema, call Call, stored event.Fields,
) (Generation, event.Fields, error) {
	r := s.Read(call.Body)
	s.KeepUnread(&r.Fields, stored)
	if code, cause := s.Refusal(&r); code != "" {
		return FailedGeneration(call.Body, Failure{code, cause, cause}), r.Fields, nil
	}
	call.Reading = &r
	g, err := l.Run(ctx, call)
	return g, r.Fields, err
}

func (r *run) input() script.Input {
	in := script.Input{Format: r.format, Body: r.Body}
	if !r.scripted {
		return in
	}
	in.Output, in.Parsed = r.output, r.Reading.Parsed
	in.Channel = r.Settings.Name
	in.Source = r.Reading.Fields.Source
	in.Received = r.Received
	in.Meta = r.Reading.Fields.First()
	in.CanReply = !r.Acknowledged
	in.Console = r.Console
	in.ID = func() uint64 {
		r.usesID.Store(true)
		return r.ID
	}
	r.answers = answers{pipeline: r.Pipeline, recorded: r.Recorded, offline: r.Offline}
	in.Lookup, in.IsLocal = r.answers.ask, r.isLocal
	return in
}

func (r *run) all(ctx context.Context) error {
	g := &r.g
	in := r.input()
	outputs := [][]byte{r.Body}
	var addressed []script.Addressed
	if r.transform != nil {
		result, err := r.transform.Run(ctx, in)
		g.Meta, g.Reply = result.Meta, result.Reply
		if head := result.ReplyHead; head != nil {
			g.ReplyHead = &event.Answer{Status: head.Status, Header: head.Header}
		}
		if err != nil {
			g.Outcome, g.Failure = event.Failed, FailureOf(err)
			return unlessOwnFault(err)
		}
		if f, found := r.misaddressed(result.Addressed); found {
			g.Outcome, g.Failure = event.Failed, f
			g.Reply, g.ReplyHead = nil, nil
			return nil
		}
		outputs, addressed = result.Outputs, result.Addressed
		in.Format, in.Parsed = r.output, nil
		in.Meta = WithNoted(in.Meta, g.Meta)
	}
	for _, output := range outputs {
		g.Outputs = append(g.Outputs, g.Part(output))
	}
	for _, b := range r.branches {
		if r.Only != "" && r.Only != b.name {
			continue
		}
		in.Destination, in.Output = b.name, b.format
		if err := r.address(ctx, b, in, addressed); err != nil {
			return err
		}
		for _, part := range g.Outputs {
			if err := r.failDelivery(b, r.branch(ctx, b, in, part)); err != nil {
				return err
			}
		}
	}
	if len(g.Deliveries) == 0 && (len(outputs) == 0 || len(r.branches) > 0) {
		g.Outcome = event.Filtered
	}
	return nil
}

// address adds the outputs that an imported channel's transform made for one destination. They are in its format
// already, and go through its own scripts as any output does.
func (r *run) address(ctx context.Context, b branch, in script.Input, outputs []script.Addressed) error {
	in.Format = b.format
	for _, output := range outputs {
		if output.To != b.name {
			continue
		}
		err := output.Err
		if err == nil {
			err = r.branch(ctx, b, in, r.g.Part(output.Body))
		}
		if err := r.failDelivery(b, err); err != nil {
			return err
		}
	}
	return nil
}

// failDelivery records the failure of a destination's own script, which fails that delivery alone.
// It returns an error that is not the message's fault.
func (r *run) failDelivery(b branch, err error) error {
	if err == nil || unlessOwnFault(err) != nil {
		return err
	}
	r.g.addFailed(b.name, FailureOf(err))
	return nil
}

// misaddressed returns the failure of a transform that made an output for a destination that is not there.
func (r *run) misaddressed(outputs []script.Addressed) (f Failure, found bool) {
	for _, output := range outputs {
		if !slices.ContainsFunc(r.branches, func(b branch) bool { return b.name == output.To }) {
			cause := "the transform made an output for " + output.To + ", which is not one of the channel's destinations"
			return Failure{fault.CodeTransform, cause, cause}, true
		}
	}
	return f, false
}

// branch adds one destination's deliveries of one output.
func (r *run) branch(ctx context.Context, b branch, in script.Input, part int) error {
	g := &r.g
	in.Body = g.Parts[part]
	if b.filter != nil {
		if accepted, err := b.filter.Accepts(ctx, in); !accepted || err != nil {
			return err
		}
	}
	delivery := event.Delivery{Destination: b.name, Status: event.Pending, Part: part}
	if b.transform == nil {
		g.add(delivery)
		return nil
	}
	result, err := b.transform.Run(ctx, in)
	if result.Reply != nil {
		g.Reply = result.Reply
	}
	if err != nil {
		return err
	}
	if b.keepsMeta && result.Meta != nil && len(result.Outputs) > 0 {
		g.Parts = append(g.Parts, result.Meta)
		delivery.MetaPart = len(g.Parts) - 1
	}
	for _, output := range result.Outputs {
		delivery.Part = g.Part(output)
		g.add(delivery)
	}
	return nil
}

// unlessOwnFault returns nil for an error that the message would meet again, and so fails by.
func unlessOwnFault(err error) error {
	if e, ok := errors.AsType[*lookup.Error](err); ok && !e.Retry {
		return nil
	}
	if _, ok := errors.AsType[*script.Error](err); ok {
		return nil
	}
	return err
}
