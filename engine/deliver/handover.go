package deliver

import (
	"context"
	"errors"
	"slices"
	"time"

	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/projections"
)

// handOverWindow is how many deliveries to another channel share a commit.
const handOverWindow = 512

// HandOver is messages for another channel. They are stored in the commit that marks their deliveries, so exactly once.
type HandOver struct {
	Bodies [][]byte
	// From has the lineage of each.
	From []Lineage
	// Around is called, with the new messages ready, in place of BetweenDecisions.
	Around func(commit Commit) error
}

// Commit makes a commit, and calls add inside it with the ids of the new messages that it stores, if any.
type Commit func(add func(tx eventlog.Tx, ids []uint64)) error

// Lineage is what a message keeps of those that it was made from.
type Lineage struct {
	Ancestors []event.Ancestor // its parent last
	Tenants   []string
	Fields    []event.Field
	Source    string
}

// errChanged means that a delivery was cleared or deleted while it was being handed over.
var errChanged = errors.New("the delivery changed meanwhile")

// handOver makes a window of deliveries to another channel.
func (w *Worker) handOver(ctx context.Context, jobs []job) (pause time.Duration, err error) {
	o := w.outbox
	var h HandOver
	attempts := make([]attempt, len(jobs))
	for i, j := range jobs {
		from, err := o.lineage(j.row)
		if err != nil {
			return 0, projections.UnlessGone(err)
		}
		h.Bodies = append(h.Bodies, j.body)
		h.From = append(h.From, from)
		attempts[i] = o.newAttempt(w.Settings, j, connector.Delivery{}, connector.Outcome{Status: connector.Delivered})
	}
	h.Around = func(commit Commit) error {
		return o.complete(attempts, func(add func(eventlog.Tx, []uint64)) error {
			if err := o.stillPending(jobs); err != nil {
				return err
			}
			return commit(add)
		})
	}
	err = o.Receive(ctx, w.Settings.Channel, h)
	if err == nil {
		w.pass(len(jobs))
		return 0, nil
	}
	refusal := fault.From(err)
	outcome := connector.Outcome{Status: connector.Failed, Code: refusal.Code, Text: refusal.Message}
	switch {
	case errors.Is(err, errChanged) || ctx.Err() != nil:
		return 0, ctx.Err()
	case refusal.IsOfInput() && len(jobs) > 1:
		return w.handOver(ctx, jobs[:len(jobs)/2])
	case refusal.IsOfInput():
		outcome.Status = connector.Rejected
	}
	return w.settleOne(jobs[0], outcome)
}

func (o *Outbox) stillPending(jobs []job) error {
	if err := o.Store.Applied(); err != nil {
		return err
	}
	for _, j := range jobs {
		row, err := o.Store.Row(j.row.ID)
		if err != nil {
			return err
		} else if row == nil || !row.Delivery(j.delivery.Destination, j.delivery.N).IsPending() {
			return errChanged
		}
	}
	return nil
}

func (o *Outbox) lineage(parent *projections.Row) (Lineage, error) {
	secret, err := o.Store.Secret(parent)
	if err != nil {
		return Lineage{}, err
	}
	fields, err := o.Store.Fields(parent)
	return Lineage{
		Ancestors: append(slices.Clip(parent.Ancestors), event.Ancestor{ID: parent.ID, Channel: parent.Channel}),
		Tenants:   secret.AllTenants(), Fields: fields.Values, Source: fields.Source,
	}, err
}
