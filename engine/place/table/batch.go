package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ebb/engine/connection/database"
	"ebb/engine/deletion"
	"ebb/engine/place/table/rows"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/projections"
)

// candidate is a row that goes, unless something changes.
type candidate struct {
	rows.Head
	judgedUnder *projections.Holds
}

func keysOf(candidates []*candidate) []database.Row {
	keys := make([]database.Row, len(candidates))
	for i, c := range candidates {
		keys[i] = c.Key
	}
	return keys
}

// batch implements deletion.TableRows.
type batch struct {
	tally
	rows    []*candidate
	archive string

	worker *worker
	// owed is the files of rows that are gone: those from before, and then this batch's.
	owed []owedFile
	// waited is the time spent on transactions that gave way to a lock.
	waited time.Duration
}

func (b *batch) countAsDone(archives bool) {
	b.deleted = len(b.rows)
	if archives {
		b.archived = len(b.rows)
	}
}

// delete takes a batch through Delete, and then removes its files.
func (w *worker) delete(ctx context.Context, b *batch, total *tally) (err error) {
	defer func() { total.add(b.tally) }()
	if len(b.rows) == 0 {
		return nil
	}
	b.worker = w
	if b.owed, err = w.owedFiles(w.settings.Name); err != nil {
		return err
	}
	offered, failedBefore := len(b.rows), b.failed
	_, err = w.Deleter.DeleteMaintaining(ctx, deletion.Batch{
		Caller: w.caller, Reason: w.reason, Channel: w.settings.Name, Detail: w.detail, Archive: b.archive, Table: b,
	})
	w.noteDeleted(w.settings.Name, b.deleted)
	if err != nil {
		w.table.Close()
		_ = w.settle(context.WithoutCancel(ctx), w.settings.Name) // if this fails too, the next sweep tries again
		return err
	}
	w.caller.Progress("deleting rows of "+w.settings.Name, int64(total.deleted+b.deleted), 0)
	if err := errors.Join(w.removeFiles(ctx, &b.tally), ctx.Err()); err != nil {
		return err
	}
	// To go on would archive the whole table again at every sweep.
	stuck := b.failed - failedBefore + b.busy
	if offered >= batchRows && stuck == offered {
		return fmt.Errorf("no row of a whole batch could be deleted: %s", cmp.Or(b.cause, busyCause))
	}
	return nil
}

// unchanged reports whether a family is as it was archived or shown to the hooks.
func (b *batch) unchanged(c *candidate, f *rows.Family, t *tally) bool {
	if c.Digest != nil && *c.Digest != f.Sum() {
		t.busy++
		return false
	}
	return true
}

// hookBytes bounds the rows in one call of a hook.
const hookBytes = 8 << 20

// Offer implements deletion.TableRows.
func (b *batch) Offer(ctx context.Context, guard deletion.Guard, ask func([]deletion.RowRecord) []int) error {
	w, encoder := b.worker, b.worker.table.Encoder()
	var allowed []*candidate
	for waiting := b.rows; len(waiting) > 0; {
		err := guard(func(holds *projections.Holds) (err error) {
			var (
				shown   []*candidate
				records []deletion.RowRecord
				size    int
			)
			full := func() bool { return size >= hookBytes || len(records) >= w.table.PartSize() }
			waiting, err = w.load(ctx, waiting, true, &b.tally, full, func(c *candidate, f *rows.Family) error {
				if goes, err := w.stillGoes(c, f, holds, &b.tally); !goes || !b.unchanged(c, f, &b.tally) {
					return err
				}
				c.Digest = new(f.Sum())
				record := deletion.RowRecord{
					Channel: w.settings.Name, Key: rows.KeyText(f.Key), Tenant: w.reader.tenantOf(f.Values), Reason: w.reason,
					Meta: w.reader.fields(f.Values).First(), Record: encoder.Row(f), Children: encoder.Children(f),
				}
				size += len(record.Record) + len(record.Children)
				shown, records = append(shown, c), append(records, record)
				return nil
			})
			if err != nil || len(records) == 0 {
				return err
			}
			refused := ask(records)
			b.fail(len(refused), "a beforeDelete hook failed")
			for _, i := range refused {
				shown[i] = nil
			}
			allowed = append(allowed, slices.DeleteFunc(shown, func(c *candidate) bool { return c == nil })...)
			return nil
		})
		if err != nil {
			return err
		}
	}
	b.rows = allowed
	return nil
}

// Intend implements deletion.TableRows.
func (b *batch) Intend(tx eventlog.Tx) error {
	w, s := b.worker, b.worker.settings
	i := intent{
		Where: s.where(), Table: s.Table, Key: s.Key, Keys: keysOf(b.rows),
		Actor: w.caller.Actor, Reason: w.reason, Purge: w.detail[keyPurge].Int(), Archive: b.archive,
	}
	if s.Files != nil {
		for _, c := range b.rows {
			i.Files = append(i.Files, w.owedFile(c.Values))
		}
	}
	return writeNote(tx, intentNotes+s.Name, &i)
}

// Destroy implements deletion.TableRows. A transaction that has begun runs to its end, whatever becomes of ctx.
func (b *batch) Destroy(ctx context.Context, guard deletion.Guard) error {
	keys := keysOf(b.rows)
	for done := 0; done < len(keys); {
		part := b.rows[done:][:b.worker.table.TransactionSize(keys[done:])]
		if err := b.destroy(ctx, guard, part); err != nil {
			return err
		}
		done += len(part)
	}
	return nil
}

// mostWaiting bounds the time that a batch spends on finding which of its rows are behind a lock.
const mostWaiting = 5 * time.Second

// destroy is one transaction or, if some row stands in its way, one for each half.
func (b *batch) destroy(ctx context.Context, guard deletion.Guard, part []*candidate) error {
	if ctx.Err() != nil || b.waited > mostWaiting {
		b.busy += len(part)
		return nil
	}
	began := time.Now()
	err := guard(func(holds *projections.Holds) error { return b.transact(context.WithoutCancel(ctx), part, holds) })
	b.worker.table.Yield(ctx, time.Since(began))
	// A child that was added meanwhile, with no foreign key to make it wait, also upsets the count.
	stood := rows.IsLocked(err) || rows.IsRefused(err) || errors.Is(err, rows.ErrTooMuch) || errors.Is(err, rows.ErrMiscount)
	if !stood {
		return err
	}
	if rows.IsLocked(err) {
		b.waited += time.Since(began)
	}
	switch half := len(part) / 2; {
	case half > 0:
		if err := b.destroy(ctx, guard, part[:half]); err != nil {
			return err
		}
		return b.destroy(ctx, guard, part[half:])
	case rows.IsLocked(err):
		b.busy++
	default:
		b.fail(1, err.Error())
	}
	return nil
}

func (b *batch) transact(ctx context.Context, part []*candidate, holds *projections.Holds) error {
	deleted, err := b.deleteUnchanged(ctx, part, holds)
	if err == nil && !deleted {
		err = b.lockAndDelete(ctx, part, holds)
	}
	if err == nil {
		crash.At("table.committed")
	}
	return err
}

// deleteUnchanged deletes all of the rows or none. It relies on their first judgement, so the holds must be the same.
func (b *batch) deleteUnchanged(ctx context.Context, part []*candidate, holds *projections.Holds) (bool, error) {
	heads := make([]*rows.Head, len(part))
	for i, c := range part {
		if c.judgedUnder != holds {
			return false, nil
		}
		heads[i] = &c.Head
	}
	deleted, err := b.worker.table.DeleteUnchanged(ctx, heads)
	if deleted {
		for _, head := range heads {
			b.countDeleted(head.Values, 0)
		}
	}
	return deleted, err
}

// lockAndDelete judges each row again under its lock.
func (b *batch) lockAndDelete(ctx context.Context, part []*candidate, holds *projections.Holds) error {
	w := b.worker
	left := tally{busy: len(part)}
	deleted, err := w.table.Delete(ctx, keysOf(part), part[0].Digest != nil, func(i int, f *rows.Family) (bool, error) {
		left.busy--
		// The intent names the file that the row had.
		if w.settings.fileOf(f.Values) != w.settings.fileOf(part[i].Values) {
			left.busy++
			return false, nil
		}
		judged := *part[i] // the transaction may be undone
		goes, err := w.stillGoes(&judged, f, holds, &left)
		return goes && b.unchanged(&judged, f, &left), err
	})
	if err != nil {
		return err
	}
	for _, f := range deleted {
		b.countDeleted(f.Values, f.Children())
	}
	b.add(left)
	return nil
}

func (b *batch) countDeleted(values database.Row, children int) {
	b.deleted++
	b.children += children
	if b.worker.settings.fileOf(values) != "" {
		b.owed = append(b.owed, b.worker.owedFile(values))
	}
}

// Conclude implements deletion.TableRows.
func (b *batch) Conclude(tx eventlog.Tx) (audit.Detail, error) {
	if err := endIntent(tx, b.worker.settings.Name, b.owed); err != nil || b.deleted == 0 {
		return nil, err
	}
	return audit.Detail{keyRows: audit.Int(b.deleted), "children": audit.Int(b.children)}, nil
}
