package deletion

import (
	"context"
	"errors"
	"slices"
	"time"

	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
	"ebb/projections"
	"ebb/retention"
)

// Drop is the drop after delivery. It shares the commit of the deliveries that cause it, and has no audit
// entry of its own: one entry soon names all such drops since the last.
type Drop struct {
	channel string
	// Last has the attempt that finishes each message.
	Last []*event.Attempted
}

// DropsAfterDelivery follows the rules in force, not a channel's last reload, since it says how long content is kept.
func (d *Deleter) DropsAfterDelivery(channel string) bool {
	s := d.Settings.Current().Schema(channel)
	return s != nil && s.Settings.Storage == config.StorageDropAfterDelivery
}

// PlanDrop finds the attempts that leave their messages wholly delivered. Where a hold keeps the content,
// or a hook must see it first, it marks the drop as deferred instead. The caller is inside BetweenDecisions until it has committed.
func (d *Deleter) PlanDrop(channel string, attempts []*event.Attempted) (drop Drop, err error) {
	drop.channel = channel
	if err := d.Store.Applied(); err != nil {
		return drop, err
	}
	asking, hookErr := d.beforeDelete(channel)
	forHooks := len(asking) > 0 || hookErr != nil
	var after event.Message // the row's message, with the attempts so far
	var row *projections.Row
	for _, a := range attempts {
		if row == nil || row.ID != a.ID {
			if row, err = d.Store.Row(a.ID); err != nil {
				return drop, err
			} else if row == nil {
				continue
			}
			after = row.Message
			after.Deliveries = slices.Clone(after.Deliveries)
		}
		if delivery := after.Delivery(a.Destination, a.N); delivery != nil {
			delivery.Status = a.Status
		}
		if after.Dropped != 0 || a.Status != event.Delivered || !whollyDelivered(&after) {
			continue
		}
		a.DropOwed = forHooks || d.kept.has(row.ID) || d.mayBeHeld(row)
		if forHooks {
			d.hooksOwed.Store(true)
		}
		if !a.DropOwed {
			drop.Last = append(drop.Last, a)
		}
	}
	return drop, nil
}

// mayBeHeld is also true in doubt: holds that cannot be read, or fields that are not yet derived, may cover anything.
func (d *Deleter) mayBeHeld(row *projections.Row) bool {
	holds, err := d.Store.Holds()
	if err != nil {
		return true
	}
	s := d.Settings.Current().Schema(row.Channel)
	anyHold := !holds.None() || s != nil && s.Settings.Retention.Hold != ""
	if anyHold && !d.Settings.Derived(row.Channel) {
		return true
	}
	holding, err := holds.On(row)
	return err != nil || holding.Any()
}

// AddTo puts the drop in the commit of its deliveries.
func (drop Drop) AddTo(tx eventlog.Tx) {
	if len(drop.Last) == 0 {
		return
	}
	dropped := &event.ContentDropped{Unaudited: drop.channel}
	for _, a := range drop.Last {
		dropped.IDs = append(dropped.IDs, a.ID)
	}
	tx.Add(dropped)
}

// DropLoop makes the drops after delivery that waited only for a hook: each second, and once more when ctx ends.
func (d *Deleter) DropLoop(ctx context.Context) {
	for running := true; running; {
		running = wait.Sleep(ctx, time.Second)
		if !d.hooksOwed.Swap(false) {
			continue
		}
		// The deliveries that set the flag are committed once a decision can be made.
		err := d.Decide(func() error { return nil })
		if err == nil {
			err = d.ApplyDeferredDrops(context.WithoutCancel(ctx), access.System())
		}
		if err != nil {
			d.Logger.Warn("a drop after delivery waits for the next sweep", "error", err)
		}
	}
}

// errDropRefused means that a beforeDelete hook kept content that is due to be dropped.
var errDropRefused = errors.New("a beforeDelete hook failed, so content is kept after its delivery")

// ApplyDeferredDrops makes the drops after delivery that were put off, where nothing keeps the content any longer.
func (d *Deleter) ApplyDeferredDrops(ctx context.Context, caller access.Caller) (refused error) {
	for _, c := range d.Settings.Current().Channels {
		if !d.DropsAfterDelivery(c.Name) || !d.Settings.Derived(c.Name) {
			continue
		}
		if err := d.Store.Flushed(); err != nil {
			return err
		}
		err := projections.InBatches(ctx, d.Store.DropsOwed(c.Name), func(rows []*projections.Row) error {
			return d.Maintain(func() error {
				result, err := d.Delete(ctx, Batch{
					Caller: caller, Reason: AfterDelivery, Channel: c.Name,
					Detail: audit.Detail{"step": audit.Text(retention.DropContent)},
					Rows:   rows, Judge: d.stillDeferred, ContentOnly: true,
				})
				if result.Failed > 0 {
					refused = errDropRefused
				}
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	return refused
}

func (d *Deleter) stillDeferred(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
	if !row.DropOwed || d.kept.has(row.ID) {
		return projections.NotDue, nil
	}
	return UnlessHeld(row, holds)
}

func whollyDelivered(m *event.Message) bool {
	undelivered := func(d event.Delivery) bool { return !d.Replaced && d.Status != event.Delivered }
	return m.Status() == event.Delivered && !slices.ContainsFunc(m.Deliveries, undelivered)
}
