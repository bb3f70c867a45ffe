package deletion

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/hooks"
	"ebb/engine/script"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// TableRows is a batch of rows in someone else's database.
type TableRows interface {
	// Offer shows the hooks each row that may still go, and leaves out of the batch those that they refuse.
	Offer(ctx context.Context, guard Guard, ask func([]RowRecord) (refused []int)) error
	// Intend adds to a commit a sealed note that names the rows.
	Intend(eventlog.Tx) error
	// Destroy deletes the rows that are unchanged, still due and not held, in short transactions.
	Destroy(context.Context, Guard) error
	// Conclude removes the note in a commit, and returns the detail of its audit entry, or nil if no row went.
	Conclude(eventlog.Tx) (audit.Detail, error)
}

// Guard runs a step that cannot be taken back, under the holds of that moment. A new hold waits for the step's end.
type Guard func(step func(*projections.Holds) error) error

// RowRecord is what a beforeDelete hook is told of a table's row.
type RowRecord struct {
	Channel  string            `json:"channel"`
	Key      string            `json:"key"`
	Tenant   string            `json:"tenant"`
	Reason   Reason            `json:"reason"`
	Meta     map[string]string `json:"meta"`
	Record   json.RawMessage   `json:"record"`
	Children json.RawMessage   `json:"children"`
}

// deleteFromTable is Delete for a store that cannot share a commit with the log.
//
//  1. The caller has archived the rows with ArchiveRows, if ArchivesFirst says so.
//  2. Ask the beforeDelete hooks.
//  3. Commit the intent.
//  4. For each transaction: check the holds and the lease, and delete.
//  5. Commit the outcome with its audit entry.
//
// After a stop or an error between 3 and 5, the table says which rows went, and ConcludeRows is called for those.
func (d *Deleter) deleteFromTable(ctx context.Context, b Batch, take steps) error {
	if d.ArchivesFirst(b.Reason) && b.Archive == "" {
		return errors.New("the rows were not archived")
	}
	guard := func(step func(*projections.Holds) error) error {
		d.destroying.Lock()
		defer d.destroying.Unlock()
		holds, err := d.Store.CurrentHolds()
		if err != nil {
			return err
		}
		if err := d.Log.Leading(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		return step(holds)
	}
	asking, err := d.beforeDelete(b.Channel)
	if err == nil && take.askHooks && len(asking) > 0 {
		err = b.Table.Offer(ctx, guard, func(records []RowRecord) []int { return d.askAboutRows(ctx, asking, records, 0) })
	}
	if err != nil {
		return err
	}
	if err := d.Log.Commit(b.Table.Intend); err != nil {
		return err
	}
	crash.At("table.intended")
	if err := b.Table.Destroy(ctx, guard); err != nil {
		return err
	}
	crash.At("table.deleted")
	return d.ConcludeRows(b, b.Table.Conclude)
}

// ArchivesFirst reports whether what is deleted for a reason is archived first.
func (d *Deleter) ArchivesFirst(reason Reason) bool {
	return stepsFor[reason].archive && d.Settings.Current().Archive != nil
}

// ConcludeRows commits the end of a table's intent, with the audit entry for the rows that went.
func (d *Deleter) ConcludeRows(b Batch, conclude func(eventlog.Tx) (audit.Detail, error)) error {
	return d.Log.Commit(func(tx eventlog.Tx) error {
		detail, err := conclude(tx)
		if err != nil || detail == nil {
			return err
		}
		maps.Copy(detail, b.Detail)
		detail["reason"] = audit.Text(b.Reason)
		if b.Archive != "" {
			detail["archive"] = audit.Text(b.Archive)
		}
		tx.Audit(auditlog.Entry(b.Caller, audit.RetentionDelete, b.Channel, detail))
		return nil
	})
}

// askAboutRows returns the places of the records that a hook refused, counted from first. If one throws, each half
// is tried on its own.
func (d *Deleter) askAboutRows(ctx context.Context, asking []*hooks.Hook, records []RowRecord, first int) (refused []int) {
	encoded, err := json.Marshal(records)
	for _, h := range asking {
		if err == nil {
			err = h.BeforeDelete(ctx, encoded)
		}
	}
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*script.Error](err); ok && fault.Kind == script.Threw && len(records) > 1 {
		half := len(records) / 2
		return slices.Concat(d.askAboutRows(ctx, asking, records[:half], first),
			d.askAboutRows(ctx, asking, records[half:], first+half))
	}
	d.Logger.Warn("hook-failed", "event", "beforeDelete", "table", records[0].Channel, "rows", len(records), "error", err)
	for i := range records {
		refused = append(refused, first+i)
	}
	return refused
}

var errNoRows = errors.New("there is no row to archive")

// ArchiveRows writes a table's rows to a new archive, reads it back, and commits that with its audit entry. add gives
// each row its id. The name is "" if fill added none. The caller is inside Exclusive, and archives one batch at a time.
func (d *Deleter) ArchiveRows(
	ctx context.Context, caller access.Caller, table string, fill func(add func(*archive.TableRow) (size int64, err error)) error,
) (string, error) {
	first, err := d.Store.NextRowID()
	if err != nil {
		return "", err
	}
	next, step := first, string(retention.DeleteRow)
	name, err := d.writeArchive(ctx, table, step, func(w *archive.Writer) error {
		err := fill(func(row *archive.TableRow) (int64, error) {
			row.ID = next
			next++
			err := w.AddTableRow(row)
			return w.Size(), err
		})
		if err == nil && next == first {
			return errNoRows
		}
		return err
	})
	if errors.Is(err, errNoRows) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	detail := audit.Detail{"step": audit.Text(step), "file": audit.Text(name), "rows": audit.Int(next - first)}
	// The inventory needs only the bounds of the ids, and no stored row has one of them.
	archived := &event.Archived{Channel: table, Step: step, File: name, IDs: []uint64{first, next - 1}, Versions: []uint64{0, 0}}
	return name, d.Auditor.Record(auditlog.Entry(caller, audit.Archive, table, detail), archived, &event.RowsNumbered{Next: next})
}

// DeleteMaintaining is Delete inside Maintain, for a place that serves both sweeps and purges. A purge is inside
// Maintain already.
func (d *Deleter) DeleteMaintaining(ctx context.Context, b Batch) (Result, error) {
	if b.Reason != ByPurge {
		d.maintenance.Lock()
		defer d.maintenance.Unlock()
	}
	return d.Delete(ctx, b)
}
