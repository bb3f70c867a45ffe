package maintain

import (
	"context"
	"errors"
	"maps"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// eraseAgain repeats in a restored store the releases, purges and deletions on
// request that came after its backup. It returns how many messages it deleted.
func (m *Maintainer) eraseAgain(ctx context.Context, later *historyAfterBackup) (erased int, err error) {
	holds := m.Store.State().Holds
	for _, id := range later.released {
		if _, held := holds[id]; held {
			delete(holds, id)
			again := auditlog.Entry(access.System(), audit.Release, "",
				audit.Detail{"hold": audit.Int(id), "again": audit.Bool(true)})
			if err := m.Auditor.Record(again, &event.Released{ID: id}); err != nil {
				return 0, err
			}
		}
	}
	if len(later.purged)+len(later.requested)+len(later.selections) == 0 {
		return 0, m.Store.Applied()
	}
	if err := m.Store.Flushed(); err != nil {
		return 0, err
	}
	picker, err := m.newPicker(later)
	if err != nil {
		return 0, err
	}
	var held audit.Ranges
	all := m.Store.Rows(projections.Filter{Hidden: true, OldestFirst: true})
	err = projections.InBatches(ctx, all, func(rows []*projections.Row) error {
		removals, err := plannedAgain(rows, later, picker)
		for _, r := range removals {
			result, err := m.removeAgain(ctx, *r)
			if err != nil {
				return err
			}
			held = append(held, result.HeldIDs...)
			if !r.ContentOnly {
				erased += result.Messages
			}
		}
		return err
	})
	if err != nil {
		return erased, err
	}
	later.receipts.Unsure = slices.Sorted(maps.Keys(picker.unsure))
	later.receipts.Returned = picker.returned.String()
	// Those that were purged but are not in the backup must not come back from an archive either.
	held = audit.Merge(held)
	var barred []uint64
	for id := range later.purged.All() {
		if !held.Contains(id) {
			barred = append(barred, id)
		}
	}
	return erased, errors.Join(m.Deleter.Bar(barred), m.Store.Erase())
}

// plannedAgain sorts the rows that must go by channel and reason.
func plannedAgain(rows []*projections.Row, later *historyAfterBackup, picker *picker) (removals []*deletion.Batch, err error) {
	for _, row := range rows {
		reason, contentOnly := deletion.Reason(""), false
		switch {
		case later.purged.Contains(row.ID):
			reason = deletion.ByPurge
		case later.requested.Contains(row.ID):
			reason = deletion.ByRequest
		// A purge did not name what had gone before it. Only those are matched:
		// any other that matches, the purge left, as held or pending.
		case later.expired.Contains(row.ID):
			reason, err = picker.pick(row)
		case later.dropped.Contains(row.ID) && row.Dropped == 0:
			reason, err = picker.pick(row)
			contentOnly = true
		}
		if err != nil {
			return nil, err
		} else if reason == "" {
			continue
		}
		i := slices.IndexFunc(removals, func(r *deletion.Batch) bool {
			return r.Channel == row.Channel && r.Reason == reason && r.ContentOnly == contentOnly
		})
		if i < 0 {
			i = len(removals)
			removals = append(removals, &deletion.Batch{Channel: row.Channel, Reason: reason, ContentOnly: contentOnly})
		}
		removals[i].Rows = append(removals[i].Rows, row)
	}
	return removals, nil
}

func (m *Maintainer) removeAgain(ctx context.Context, r deletion.Batch) (deletion.Result, error) {
	r.Caller = access.System()
	r.Again = true
	r.Detail = audit.Detail{"again": audit.Bool(true)}
	// The row did go, so its own hold field was released by a version that the backup lacks.
	r.Judge = func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
		if holding, err := holds.On(row); err != nil || len(holding.IDs) > 0 {
			return projections.Held, err
		}
		return projections.Due, nil
	}
	if r.ContentOnly {
		r.Detail["step"] = audit.Text(retention.DropContent)
	}
	result, err := m.Deleter.Delete(ctx, r)
	// Content is dropped only once nothing is pending, so these were settled after the backup.
	var settled []event.Event
	for _, row := range r.Rows {
		if r.ContentOnly && row.Status() == event.Pending && result.IDs.Contains(row.ID) {
			settled = append(settled, &event.GivenUp{ID: row.ID})
		}
	}
	return result, errors.Join(err, m.Log.Append(settled...))
}
