package receive

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
)

// Under `storage.content: none` a message is acknowledged only once every
// destination has it, and only its row is stored. The row is committed first,
// for its id, with each delivery failed as unconfirmed: that is the truth if
// the engine stops there, and the sender, unanswered, sends again.
const codeUnconfirmed = "unconfirmed"

func (a *arrival) storeNothing() {
	a.Failure.Text = ""
	a.Errors = nil
	for i := range a.Deliveries {
		if d := &a.Deliveries[i]; d.Status == event.Pending {
			d.Status, d.Code = event.Failed, codeUnconfirmed
		}
	}
}

// passThrough sends stored arrivals on. A message that will never go through refuses a strict
// intake; in any other it is declined alone, so that its neighbours are not sent twice.
func (box *Inbox) passThrough(ctx context.Context, in intake, arrivals []arrival) error {
	var first *connector.Refusal
	refusals := make([]*connector.Refusal, len(arrivals))
	refuse := func(id uint64, code, cause string) {
		r := &connector.Refusal{
			Code: code, Message: cause + ", and this channel stores no content",
			Hint: "mend the cause, and send the message again",
		}
		refusals[id-arrivals[0].id] = r
		first = cmp.Or(first, r)
	}
	byDestination := map[string][]connector.Delivery{}
	for i := range arrivals {
		a := &arrivals[i]
		if a.Outcome == event.Failed && (a.reply == nil || len(in.Cursors) > 0 || in.caller.Actor != "") {
			refuse(a.id, a.Failure.Code, a.Failure.Summary)
		}
		// By pointer: the projector shares these, and may be filling in their other fields.
		for j := range a.Deliveries {
			if d := &a.Deliveries[j]; !d.HasOutput() {
				refuse(a.id, d.Code, "the script of destination "+d.Destination+" failed")
			}
		}
		for j := range a.Deliveries {
			if d := &a.Deliveries[j]; d.Code == codeUnconfirmed && !d.Awaited && refusals[i] == nil {
				byDestination[d.Destination] = append(byDestination[d.Destination], a.unstored(d))
			}
		}
	}
	for _, settings := range box.channel.Settings().Destinations {
		deliveries := byDestination[settings.Name]
		if len(deliveries) == 0 || in.Strict && first != nil {
			continue
		}
		box.passing.Lock()
		outcomes, err := box.outbox.SendDirect(ctx, settings, deliveries)
		box.passing.Unlock()
		if err != nil {
			return err
		}
		for i, outcome := range outcomes {
			if outcome.Status == connector.Rejected {
				refuse(deliveries[i].Message, outcome.Code, "destination "+settings.Name+" rejected the message")
			} else if outcome.Status != connector.Delivered {
				return fault.Errorf(fault.Unavailable, "destination-down",
					"destination %s did not take the message (%s)", settings.Name, outcome.Code).
					WithHint("send it again later")
			}
		}
	}
	for i := range arrivals {
		if refusals[i] == nil && in.awaitsAnswer {
			if err := box.askUnstored(ctx, &arrivals[i]); err != nil {
				return err
			}
		}
	}
	switch {
	case first == nil:
		return box.commitCursors(in.Cursors)
	case in.Strict:
		return fault.Errorf(fault.Refused, first.Code, "%s", first.Message).WithHint(first.Hint)
	}
	return &connector.Declined{Refusals: refusals}
}

// slowPolling slows a polling source whose batch is to be tried again, since each try leaves rows.
func (box *Inbox) slowPolling(ctx context.Context, in intake, err error) {
	if len(in.Cursors) == 0 {
		return
	}
	if _, declined := errors.AsType[*connector.Declined](err); declined || err == nil {
		box.failedPolls = 0
		return
	}
	box.failedPolls++
	box.channel.SlowSource(ctx, wait.Backoff(box.failedPolls, time.Second, 5*time.Minute))
}

// unstored is one of an arrival's deliveries, made from memory.
func (a *arrival) unstored(d *event.Delivery) connector.Delivery {
	meta := pipeline.WithNoted(a.Fields.First(), a.Meta)
	if d.MetaPart > 0 {
		meta = pipeline.WithNoted(meta, a.Parts[d.MetaPart])
	}
	return connector.Delivery{
		Message: a.id, N: d.N, Generation: 1, Body: a.Parts[d.Part], Received: time.UnixMilli(a.message.Received),
		Source: a.Fields.Source, Meta: meta,
	}
}

// askUnstored makes the deliveries whose answers the sender waits for, as far as the first that fails.
func (box *Inbox) askUnstored(ctx context.Context, a *arrival) (err error) {
	settings, _ := box.outbox.ReplyDestination()
	for j := 0; j < len(a.Deliveries) && err == nil && (a.reply == nil || a.reply.Code == ""); j++ {
		if d := &a.Deliveries[j]; d.Awaited && d.Code == codeUnconfirmed {
			a.reply, err = box.outbox.AskDirect(ctx, settings, a.unstored(d))
		}
	}
	return err
}
