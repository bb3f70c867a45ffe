package deliver

import (
	"encoding/json"
	"slices"
	"time"

	"ebb/engine/deletion"
	"ebb/engine/hooks"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// attempt is one try at a delivery, on its way into a commit.
type attempt struct {
	event.Attempted
	row   *projections.Row
	count int
	text  string
	// answer is what the receiver said, encoded, and noted what a response script changed in ctx.meta.
	answer []byte
	noted  map[string]json.RawMessage
	// retryAfter is the least wait that the receiver asked for.
	retryAfter time.Duration
}

// keepCleared keeps an attempt that failed from undoing a clear that came while it was in flight.
func (o *Outbox) keepCleared(attempts []attempt) error {
	for i := range attempts {
		a := &attempts[i]
		if a.Status == event.Delivered {
			continue
		}
		row, err := o.Store.AppliedRow(a.ID)
		if err != nil {
			return err
		}
		if row == nil || !row.Delivery(a.Destination, a.N).IsPending() {
			a.Status, a.Blocking, a.text = event.Cleared, false, ""
		}
	}
	return nil
}

// complete commits attempts and, in the same commit, drops the content of
// each message that they leave wholly delivered on a channel that asks for it.
// commit, unless nil, makes that commit.
func (o *Outbox) complete(attempts []attempt, commit Commit) error {
	drops := o.Deleter.DropsAfterDelivery(o.name)
	if drops || slices.ContainsFunc(attempts, func(a attempt) bool { return len(a.noted) > 0 }) {
		o.completing.Lock()
		defer o.completing.Unlock()
	}
	var drop deletion.Drop
	err := o.Deleter.BetweenDecisions(func() (err error) {
		if err := o.keepCleared(attempts); err != nil {
			return err
		}
		if drops {
			made := make([]*event.Attempted, len(attempts))
			for i := range attempts {
				made[i] = &attempts[i].Attempted
			}
			if drop, err = o.Deleter.PlanDrop(o.name, made); err != nil {
				return err
			}
		}
		return o.commitAttempts(attempts, drop, commit)
	})
	if err != nil {
		return err
	}
	for i := range attempts {
		switch a := &attempts[i]; a.Status {
		case event.Delivered:
			o.announceDelivery(&a.Attempted)
		case event.Failed:
			o.AnnounceFailure(a.ID, a.Destination, a.Code, "the delivery failed for good")
		}
	}
	o.announceDrop(drop)
	return nil
}

func (o *Outbox) announceDrop(drop deletion.Drop) {
	for _, a := range drop.Last {
		o.Logger.Info("content-dropped", "channel", o.name, "message", a.ID, "destination", a.Destination, "delivery", a.N)
		o.Hooks.Notify(hooks.Event{Type: "content-dropped", Channel: o.name, Message: a.ID})
	}
}

func (o *Outbox) commitAttempts(attempts []attempt, drop deletion.Drop, commit Commit) error {
	fields, err := o.notedFields(attempts)
	if err != nil {
		return err
	}
	contentKeys := make([]*keys.Key, len(attempts))
	for i, a := range attempts {
		if a.text == "" && a.answer == nil && fields[i] == nil {
			continue
		}
		// Without its key the message was deleted meanwhile, and what was said of it goes with it.
		key, err := o.Log.Keys.Get(a.row.KeySlot(), keys.Content)
		if err == nil {
			contentKeys[i] = &key
		} else if !keys.IsLost(err) {
			return err
		}
	}
	add := func(tx eventlog.Tx, children []uint64) {
		for i, a := range attempts {
			if key := contentKeys[i]; key != nil {
				a.Error = tx.Seal(key, a.ID, []byte(a.text))
				a.Answer = tx.Seal(key, a.ID, a.answer)
				a.Fields = tx.Seal(key, a.ID, fields[i])
			}
			if children != nil {
				a.Child = children[i]
			}
			tx.Add(new(a.Attempted))
		}
		drop.AddTo(tx)
	}
	if commit != nil {
		return commit(add)
	}
	return o.Log.Commit(func(tx eventlog.Tx) error {
		add(tx, nil)
		return nil
	})
}
