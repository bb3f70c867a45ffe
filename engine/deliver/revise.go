package deliver

import (
	"ebb/engine/connector"
	"ebb/engine/deletion"
	"ebb/eventlog"
	"ebb/eventlog/event"
)

// sent names a delivery of the worker's destination.
type sent struct {
	message uint64
	n       int
}

// keepForRevision keeps a message's content from being dropped while its receiver may still reject the delivery.
func (w *Worker) keepForRevision(d sent) {
	if !w.provisional[d] {
		w.provisional[d] = true
		w.outbox.Deleter.KeepContent(d.message, 1)
	}
}

func (w *Worker) endRevision(d sent) {
	if w.provisional[d] {
		delete(w.provisional, d)
		w.outbox.Deleter.KeepContent(d.message, -1)
	}
}

// revise acts on a receiver's final answer to a delivery that is committed as delivered.
func (w *Worker) revise(v connector.Delivery, outcome connector.Outcome) {
	var err error
	if outcome.Status != connector.Delivered {
		err = w.failAfterAll(v, outcome)
	}
	w.endRevision(sent{v.Message, v.N})
	if outcome.Status == connector.Delivered {
		err = w.outbox.dropIfDelivered(&event.Attempted{
			ID: v.Message, Destination: w.Settings.Name, N: v.N, Status: event.Delivered,
		})
	}
	if err != nil {
		w.outbox.Logger.Error("a receiver's second answer could not be recorded", "channel", w.outbox.name,
			"destination", w.Settings.Name, "message", v.Message, "code", outcome.Code, "error", err)
	}
}

func (w *Worker) failAfterAll(v connector.Delivery, outcome connector.Outcome) error {
	o := w.outbox
	a := attempt{text: outcome.Text}
	a.Attempted = event.Attempted{
		ID: v.Message, Destination: w.Settings.Name, N: v.N, Status: event.Failed, Code: outcome.Code, Revised: true,
	}
	return o.Deleter.BetweenDecisions(func() (err error) {
		if a.row, err = o.Store.AppliedRow(v.Message); err != nil || a.row == nil {
			return err
		}
		if d := a.row.Delivery(a.Destination, a.N); d == nil || d.Replaced || d.Status != event.Delivered {
			return nil
		}
		if a.row.Dropped != 0 {
			a.text = "" // it may quote the message
		}
		if err := o.commitAttempts([]attempt{a}, deletion.Drop{}, nil); err != nil {
			return err
		}
		o.AnnounceFailure(a.ID, a.Destination, a.Code, "the destination took it, and then rejected it")
		return nil
	})
}

// dropIfDelivered makes the drop after delivery that an attempt put off. The attempt is not committed again.
func (o *Outbox) dropIfDelivered(earlier *event.Attempted) error {
	if !o.Deleter.DropsAfterDelivery(o.name) {
		return nil
	}
	o.completing.Lock()
	defer o.completing.Unlock()
	return o.Deleter.BetweenDecisions(func() error {
		drop, err := o.Deleter.PlanDrop(o.name, []*event.Attempted{earlier})
		if err != nil || len(drop.Last) == 0 {
			return err
		}
		err = o.Log.Commit(func(tx eventlog.Tx) error {
			drop.AddTo(tx)
			return nil
		})
		if err == nil {
			o.announceDrop(drop)
		}
		return err
	})
}
