package receive

import (
	"context"
	"errors"

	"ebb/engine/deliver"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/eventlog/event"
	"ebb/projections"
)

// scriptTime is when a message's scripts run.
type scriptTime int

const (
	beforeCommit scriptTime = iota
	// beforeAnswer is for scripts that need the message's id, or a network while a sender waits.
	beforeAnswer
	// fromQueue is after the sender has been answered.
	fromQueue
)

func (box *Inbox) whenScriptsRun(in intake, l *pipeline.Pipeline) scriptTime {
	mustWait := in.awaitsAnswer || box.outbox.PassesThrough()
	switch {
	case l.Queued() && mustWait:
		return beforeAnswer
	case l.Queued() || !mustWait && box.outbox.Draining():
		return fromQueue
	}
	return beforeCommit
}

// runScripts gives an arrival its generation, or one that waits. It returns when the scripts of
// the next arrival run, which is no earlier, so that outputs leave in order.
func (box *Inbox) runScripts(
	ctx context.Context, a *arrival, l *pipeline.Pipeline, when scriptTime, call pipeline.Call,
) (_ scriptTime, err error) {
	if a.Outcome == event.Failed {
		return when, nil
	}
	if when == beforeCommit {
		call.Reading = &a.Reading
		a.Generation, err = l.Run(ctx, call)
		if a.Failure.Code == fault.CodeRejected {
			a.Secret.Key = "" // so that it supersedes nothing
		}
		if !errors.Is(err, pipeline.ErrNeedsID) {
			return when, err
		}
		when = beforeAnswer
	}
	a.awaitsScripts = when == beforeAnswer
	a.Generation = pipeline.WaitingGeneration(call.Body, a.awaitsScripts)
	return when, nil
}

// route decides, from an arrival's generation, what its sender gets and which deliveries wait in a queue.
func (box *Inbox) route(in intake, a *arrival) {
	a.reply = deliver.ReplyOf(&a.Generation, in.awaitsAnswer)
	if !a.awaitsScripts {
		box.outbox.HoldBack(a.Deliveries)
	}
	box.outbox.HoldQueues(&a.Generation)
	if in.awaitsAnswer {
		box.outbox.MarkAwaited(&a.Generation)
	}
	if box.outbox.PassesThrough() {
		a.storeNothing()
	}
}

// runAwaited runs the scripts of the stored arrivals that wait for them, and commits what they made.
// The arrivals are on disk, so a stop does not cut this short.
func (box *Inbox) runAwaited(ctx context.Context, in intake, l *pipeline.Pipeline, arrivals []arrival) error {
	var made []deliver.Transformed
	size := 0
	for i := range arrivals {
		a := &arrivals[i]
		if !a.awaitsScripts {
			continue
		}
		call := pipeline.Call{
			Body: in.Messages[i], Reading: &a.Reading, Received: projections.Time(a.message.Received), ID: a.id,
		}
		var err error
		if a.Generation, err = l.Run(context.WithoutCancel(ctx), call); err != nil {
			a.Generation = pipeline.FailedGeneration(call.Body, pipeline.FailureOf(err))
		}
		a.awaitsScripts = false
		box.route(in, a)
		made = append(made, deliver.Transformed{ID: a.id, Generation: &a.Generation})
		for _, part := range a.Parts {
			size += len(part)
		}
		if size > partBytes {
			if err := box.commitTransformed(l, made); err != nil {
				return err
			}
			made, size = nil, 0
		}
	}
	return box.commitTransformed(l, made)
}

// commitTransformed also lets go of the outputs, unless they are stored nowhere.
func (box *Inbox) commitTransformed(l *pipeline.Pipeline, made []deliver.Transformed) error {
	if len(made) == 0 {
		return nil
	}
	err := box.outbox.CommitTransformed(l, made)
	if !box.outbox.PassesThrough() {
		for i := range made {
			made[i].Parts = nil
		}
	}
	return err
}

// awaitAnswers makes the deliveries whose answers the sender waits for.
func (box *Inbox) awaitAnswers(ctx context.Context, arrivals []arrival) (err error) {
	for i := range arrivals {
		if a := &arrivals[i]; a.reply == nil {
			if a.reply, err = box.outbox.Ask(ctx, a.id); err != nil {
				return err
			}
		}
	}
	return nil
}
