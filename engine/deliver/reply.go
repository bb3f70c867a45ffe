package deliver

import (
	"context"
	"fmt"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/eventlog/event"
	"ebb/projections"
)

// A delivery that a sender waits for is stored as pending and awaited. The sender's own connection makes its one
// attempt, and the queue's worker passes over it. One that a stop left pending is failed at the next start, unsent.

// ReplyDestination returns the destination whose answers go back to senders, if there is one.
func (o *Outbox) ReplyDestination() (config.Destination, bool) {
	settings := o.channel.Settings()
	for _, d := range settings.Destinations {
		if answersSenders(settings, d.Name) {
			return d, true
		}
	}
	return config.Destination{}, false
}

func answersSenders(c *config.Channel, destination string) bool {
	return c.Source != nil && c.Source.Reply == destination
}

// Replies reports whether the channel's source answers with a destination's answer.
func (o *Outbox) Replies() bool {
	_, replies := o.ReplyDestination()
	return replies
}

// MarkAwaited marks the deliveries whose answer the sender waits for. If a script has replied, it waits for none.
func (o *Outbox) MarkAwaited(g *pipeline.Generation) {
	settings, replies := o.ReplyDestination()
	for i := range g.Deliveries {
		if d := &g.Deliveries[i]; replies && d.Destination == settings.Name && g.Reply == nil {
			d.Awaited = true
		}
	}
}

// Ask makes the awaited deliveries of a message that is on disk, and returns what its sender gets: the first
// failure, or else the last answer. It returns nil if there are none.
func (o *Outbox) Ask(ctx context.Context, id uint64) (reply *connector.Reply, err error) {
	settings, replies := o.ReplyDestination()
	if !replies {
		return nil, nil
	}
	row, err := o.Store.AppliedRow(id)
	if err != nil || row == nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, settings.Timeout)
	defer cancel()
	content := o.Store.Content(row)
	for i := range row.Deliveries {
		d := &row.Deliveries[i]
		failed := reply != nil && reply.Code != ""
		switch {
		case !d.Awaited:
		case d.Status == event.Failed && !failed:
			text, _ := content.Error(d) // the code says enough without it
			reply = scriptFailure(d.Code, text)
		case d.Status == event.Pending:
			body, err := content.Output(d)
			if err != nil {
				return nil, err
			}
			answer, err := o.askOnce(ctx, settings, job{row, d, body}, failed)
			if err != nil {
				return nil, err
			} else if !failed {
				reply = answer
			}
		}
	}
	return reply, nil
}

// scriptFailure tells a sender why a script failed. Only a rejection's text is meant for it.
func scriptFailure(code, text string) *connector.Reply {
	if code != fault.CodeRejected {
		text = "the message could not be transformed (" + code + ")"
	}
	return &connector.Reply{Code: code, Text: text}
}

// ReplyOf returns what a sender gets from the channel's scripts, without any destination being asked, or nil.
func ReplyOf(g *pipeline.Generation, awaitsAnswer bool) *connector.Reply {
	code := g.Failure.Code
	scriptFailed := code != "" && code != fault.CodeUnparsed && code != fault.CodeBadRecord
	switch {
	case g.ReplyHead != nil:
		answer := connector.Answer{Status: g.ReplyHead.Status, Header: g.ReplyHead.Header, Body: g.Reply}
		return &connector.Reply{Answer: answer, Verbatim: true}
	case g.Reply != nil:
		return &connector.Reply{Answer: connector.Answer{Body: g.Reply}}
	case code == fault.CodeRejected, awaitsAnswer && scriptFailed:
		return scriptFailure(code, g.Failure.Text)
	}
	return nil
}

// askOnce makes and commits the one attempt that an awaited delivery gets.
func (o *Outbox) askOnce(
	ctx context.Context, settings config.Destination, j job, afterFailure bool,
) (*connector.Reply, error) {
	query, err := o.connectorDelivery(settings, j)
	if err != nil {
		return nil, err
	}
	outcome := connector.Outcome{Status: connector.Failed, Code: "not-sent", Text: "an earlier output of the message failed"}
	if !afterFailure {
		outcome = o.query(ctx, settings, query)
	}
	a := o.newAttempt(settings, j, query, outcome)
	if a.Status != event.Delivered {
		a.Status, a.Blocking = event.Failed, false
	}
	reply := replyWith(outcome)
	if a.Status == event.Failed && outcome.Status == connector.Delivered {
		reply = scriptFailure(a.Code, a.text)
	}
	return reply, o.complete([]attempt{a}, nil)
}

func replyWith(outcome connector.Outcome) *connector.Reply {
	if outcome.Status == connector.Delivered {
		return &connector.Reply{Answer: outcome.Answer}
	}
	return &connector.Reply{Answer: outcome.Answer, Code: outcome.Code, Text: outcome.Text}
}

// query sends one query, and never twice. If no answer comes in time, the outcome says whether it was sent.
func (o *Outbox) query(ctx context.Context, settings config.Destination, query connector.Delivery) connector.Outcome {
	o.sending.RLock()
	defer o.sending.RUnlock()
	destination, err := o.directDestination(settings)
	if err == nil {
		err = o.Log.StillLeading(ctx)
	}
	if err != nil {
		return connector.Outcome{Status: connector.Failed, Code: "not-sent", Text: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, settings.Timeout)
	defer cancel()
	outcome := destination.(connector.Asker).Ask(ctx, query)
	if outcome.Settled() || outcome.Answer.Status != 0 || outcome.Answer.Body != nil {
		return outcome
	}
	if outcome.Code == "timeout" || ctx.Err() != nil {
		outcome.Status, outcome.Code = connector.Failed, connector.CodeReplyTimeout
		outcome.Text = fmt.Sprintf("no answer came within %s, and the message was not sent", settings.Timeout)
		if outcome.Sent {
			outcome.Text = fmt.Sprintf("the message was sent, and no answer came within %s", settings.Timeout)
		}
	} else if outcome.Sent {
		outcome.Text = fmt.Sprintf("the message was sent, and no answer came (%s: %s)", outcome.Code, outcome.Text)
	}
	return outcome
}

// awaitedNow reports whether a delivery's sender is of this run, and so makes the attempt itself.
func (w *Worker) awaitedNow(row *projections.Row, d *event.Delivery) bool {
	return d.IsPending() && d.Awaited && row.ID >= w.outbox.firstID
}

// failAbandoned fails an awaited delivery whose sender was cut off by a stop.
func (w *Worker) failAbandoned(row *projections.Row, d *event.Delivery) error {
	a := attempt{row: row, text: "the engine stopped while the sender waited; the message may have been sent"}
	a.Attempted = event.Attempted{
		ID: row.ID, Destination: d.Destination, N: d.N, Status: event.Failed, Code: connector.CodeReplyTimeout,
	}
	return w.outbox.complete([]attempt{a}, nil)
}
