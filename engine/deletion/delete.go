package deletion

import (
	"context"
	"maps"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/hooks"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

// Reason is why something is deleted. It stands in the audit entry.
type Reason string

// The reasons.
const (
	ByRetention   Reason = "retention"
	ByPurge       Reason = "purge"
	ByRequest     Reason = "api"
	AfterDelivery Reason = "delivery"
	AfterRewrite  Reason = "rewrite"
)

// steps says what a reason takes beyond the hold check, the commit and the audit entry, which all take.
type steps struct {
	archive  bool // copy messages to the archive first, where there is one
	askHooks bool // let the beforeDelete hooks refuse
	bar      bool // keep the ids from ever being restored
	erase    bool // destroy the keys at once; a caller with many batches calls Store.Erase before it reports
}

var stepsFor = map[Reason]steps{
	ByRetention:   {archive: true, askHooks: true},
	ByPurge:       {askHooks: true, bar: true},
	ByRequest:     {archive: true, askHooks: true, erase: true},
	AfterDelivery: {askHooks: true},
}

// Judge decides about a row as it is at the last moment. Only a Due one goes.
type Judge func(*projections.Row, *projections.Holds) (projections.Verdict, error)

// Batch is what one call of Delete destroys: rows of one channel, or else Copies, or else rows of a Table.
type Batch struct {
	Caller  access.Caller
	Reason  Reason
	Channel string
	Detail  audit.Detail

	Rows  []*projections.Row
	Judge Judge
	// ContentOnly keeps the rows.
	ContentOnly bool
	// Archive names the file that holds the rows, if the caller has archived them.
	Archive string
	// Again is set for a deletion that a restore repeats: its archive and hooks had their turn.
	Again bool
	// NameRecords puts each record's tag in the audit entry, so that a restore can tell its older versions.
	NameRecords bool

	Copies *Copies
	Table  TableRows
}

// Copies is something outside the store: part of an archive, loose files, or audit entries.
type Copies struct {
	Action audit.Action
	// IDs are the messages that they are copies of, if any.
	IDs audit.Ranges
	// Free reports whether they may go under the holds of the last moment.
	Free func(*projections.Holds) (bool, error)
	// Destroy is called once the audit entry is on disk.
	Destroy func() error

	events []event.Event
}

// Result is what became of a Batch.
type Result struct {
	retention.Applied
	IDs, HeldIDs audit.Ranges
	// Kept is set if Copies were not free to go.
	Kept bool
}

// Delete is the only code that destroys. The caller is inside Maintain.
//
//  1. Archive the rows, if the reason asks for that.
//  2. Ask the beforeDelete hooks about each row that may go.
//  3. Under the decision lock, refuse in doubt and check the holds again.
//  4. Commit the deletion and its audit entry together.
//  5. For copies outside the store: check the lease, and destroy them.
//  6. Erase the keys.
//
// So a hold either comes before the entry and wins, or comes after it and waits for the end of step 5.
func (d *Deleter) Delete(ctx context.Context, b Batch) (result Result, err error) {
	take := stepsFor[b.Reason]
	if b.Table != nil {
		return result, d.deleteFromTable(ctx, b, take)
	}
	if b.Copies != nil {
		d.destroying.Lock()
		defer d.destroying.Unlock()
	} else if err := d.prepareRows(ctx, &b, take, &result); err != nil {
		return result, err
	}
	err = d.Decide(func() error { return d.commit(b, take, &result) })
	switch {
	case err != nil || result.Kept:
		return result, err
	case b.Copies != nil:
		// The entry is written, so only losing the lead to another node stops the change.
		if err := d.Log.Leading(context.WithoutCancel(ctx)); err != nil {
			return result, err
		}
		return result, b.Copies.Destroy()
	case take.erase && result.Messages > 0:
		return result, d.Store.Erase()
	}
	return result, nil
}

// prepareRows is steps 1 and 2. It leaves in the batch the rows that may still go.
func (d *Deleter) prepareRows(ctx context.Context, b *Batch, take steps, result *Result) (err error) {
	if err := d.Store.Pace(); err != nil || b.Again {
		return err
	}
	if take.archive && b.Archive == "" && d.Settings.Current().Archive != nil {
		if err := d.archive(ctx, b); err != nil {
			return fault.Errorf(fault.Failed, retention.CodeArchiveWrite,
				"the record is kept, because it could not be archived: %v", err).
				WithHint("mend the archive folder, and try again")
		}
	}
	if take.askHooks {
		b.Rows, err = d.askHooks(ctx, *b, result)
	}
	return err
}

// commit is steps 3 and 4.
func (d *Deleter) commit(b Batch, take steps, result *Result) error {
	holds, err := d.Store.Holds()
	if err != nil {
		return err
	}
	if c := b.Copies; c != nil {
		free, err := c.Free(holds)
		result.Kept = !free
		if err != nil || !free {
			return err
		}
		return d.record(b, take, c.Action, c.IDs, c.events...)
	}
	rows, err := d.judge(b, b.Rows, result)
	if err != nil || len(rows) == 0 {
		return err
	}
	ids := make([]uint64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	gone := audit.RangesOf(ids...)
	if b.NameRecords {
		if b.Detail, err = d.withRecordTags(b.Detail, rows); err != nil {
			return err
		}
	}
	if err := d.record(b, take, audit.RetentionDelete, gone, d.deletionEvent(b, rows, ids)); err != nil {
		return err
	}
	crash.At("deleted")
	result.Messages, result.IDs = len(rows), gone
	d.announce(b, rows, result)
	return nil
}

// withRecordTags returns a detail that also names the records of which some rows are the current versions.
func (d *Deleter) withRecordTags(detail audit.Detail, rows []*projections.Row) (audit.Detail, error) {
	var tags []string
	for _, row := range rows {
		if row.Key == (keys.Tag{}) || row.Superseded != 0 || row.Unreadable {
			continue
		}
		secret, err := d.Store.Secret(row)
		if err != nil {
			return nil, err
		}
		tags = append(tags, d.Auditor.RecordTag(row.Channel, secret))
	}
	if len(tags) > 0 {
		detail = maps.Clone(detail)
		detail[auditlog.KeyRecords] = audit.List(tags...)
	}
	return detail, nil
}

func (d *Deleter) deletionEvent(b Batch, rows []*projections.Row, ids []uint64) event.Event {
	if b.ContentOnly {
		return &event.ContentDropped{IDs: ids}
	}
	deleted := &event.Deleted{Channel: b.Channel, Owners: d.ownersOf(rows), OwnersKnown: true}
	for _, row := range rows {
		if row.Superseded != 0 {
			deleted.Hidden = append(deleted.Hidden, row.ID)
		} else {
			deleted.IDs = append(deleted.IDs, row.ID)
		}
	}
	return deleted
}

func (d *Deleter) record(b Batch, take steps, action audit.Action, ids audit.Ranges, events ...event.Event) error {
	detail := audit.Detail{"reason": audit.Text(b.Reason)}
	maps.Copy(detail, b.Detail)
	if b.Archive != "" {
		detail["archive"] = audit.Text(b.Archive)
	}
	if take.bar && !b.ContentOnly && len(ids) > 0 {
		events = append(events, &event.Purged{IDs: slices.Collect(ids.All())})
	}
	return d.Auditor.Record(auditlog.About(auditlog.Entry(b.Caller, action, b.Channel, detail), ids), events...)
}

func (d *Deleter) announce(b Batch, rows []*projections.Row, result *Result) {
	for _, row := range rows {
		if b.ContentOnly {
			d.Hooks.Notify(hooks.Event{Type: "content-dropped", Channel: b.Channel, Message: row.ID})
		} else {
			result.Deliveries += len(row.Deliveries)
		}
	}
	if !b.ContentOnly && d.Deleted != nil {
		d.Deleted(b.Channel, rows)
	}
}

// Bar keeps ids that a purge has picked from being restored, and makes every later purge take their copies.
func (d *Deleter) Bar(ids []uint64) error {
	for part := range slices.Chunk(ids, 1<<16) {
		if err := d.Log.Append(&event.Purged{IDs: part}); err != nil {
			return err
		}
	}
	return nil
}
