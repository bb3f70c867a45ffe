package maintain

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// RestoreArchive brings an archive's messages back.
func (m *Maintainer) RestoreArchive(
	ctx context.Context, caller access.Caller, req place.ArchiveRequest,
) (result place.ArchiveRestoreResult, err error) {
	source, done, err := m.Archive.Open(ctx, caller, audit.ArchiveRestore, req.File)
	if err != nil {
		return result, err
	}
	err = m.Deleter.Exclusive(func() error {
		returned := m.Deleter.Maintain(func() error { return m.Archive.AwaitPurges(ctx, source) })
		// A purge that was cut short has not yet barred all that it is to remove.
		if err := cmp.Or(returned, m.Settings.Derive(ctx, caller.Progress), m.ResumePurges(ctx)); err != nil {
			return m.Auditor.Refuse(done, fault.Explain(err))
		}
		err := m.Deleter.Maintain(func() (err error) {
			if ids, _ := done.Detail.IDs(); len(ids) > 0 && ids[0].First >= event.FirstRowID {
				result, err = m.restoreTable(ctx, source, done)
				return err
			}
			result, err = m.restoreFile(ctx, caller, req.File, source, done)
			return err
		})
		if err != nil {
			return err
		}
		// The file may lie outside the archive folder, where a purge that waits for it could not search it.
		return fault.Explain(m.ResumePurges(ctx))
	})
	return result, err
}

// restoreTable is restoreFile for the rows of a table. The log and the table cannot commit together, so one entry
// precedes the first row, and a second counts those that came back.
func (m *Maintainer) restoreTable(
	ctx context.Context, source archive.File, done audit.Entry,
) (place.ArchiveRestoreResult, error) {
	rows := source.Rows(ctx, m.Settings.Current().ArchiveKeys(), archive.BodyOnly)
	done.Message = 0
	delete(done.Detail, audit.KeyIDs)
	delete(done.Detail, "count")
	started := done
	started.Detail = maps.Clone(done.Detail)
	started.Detail["started"] = audit.Bool(true)
	result, ids, err := m.Tables.RestoreRows(ctx, done.Channel, rows, func() error { return m.Auditor.Record(started) })
	done.Detail["count"] = audit.Int(result.Restored)
	done.Detail["present"] = audit.Int(result.Present)
	done.Detail["purged"] = audit.Int(result.Purged)
	done = auditlog.About(done, ids)
	if err != nil {
		return result, m.Auditor.Refuse(done, err)
	}
	return result, m.Auditor.Record(done)
}

func (m *Maintainer) restoreFile(
	ctx context.Context, caller access.Caller, name string, source archive.File, done audit.Entry,
) (result place.ArchiveRestoreResult, err error) {
	file := audit.Detail{"file": done.Detail["file"]}
	var batch []archive.Row
	size := int64(0)
	flush := func() error {
		defer func() { batch, size = nil, 0 }()
		return m.Deleter.Decide(func() error {
			return m.restoreRows(auditlog.Entry(caller, audit.ArchiveRestore, done.Channel, maps.Clone(file)), batch, &result)
		})
	}
	for row, err := range source.Rows(ctx, m.Settings.Current().ArchiveKeys(), archive.Whole) {
		batch = append(batch, row)
		size += row.Size
		if err == nil && size > projections.BatchBytes {
			err = errors.Join(ctx.Err(), flush())
		}
		if err != nil {
			return result, m.Auditor.Refuse(done, place.ArchiveFault(name, err))
		}
	}
	if err := flush(); err != nil {
		return result, m.Auditor.Refuse(done, fault.Explain(err))
	}
	result.Restored = len(result.IDs)
	if result.Restored == 0 {
		file["count"] = audit.Int(0)
		file["present"] = audit.Int(result.Present)
		file["purged"] = audit.Int(result.Purged)
		return result, m.Auditor.Record(auditlog.Entry(caller, audit.ArchiveRestore, done.Channel, file))
	}
	return result, m.Store.Erase()
}

func (m *Maintainer) restoreRows(done audit.Entry, rows []archive.Row, result *place.ArchiveRestoreResult) error {
	var revivals []*revival
	var ids []uint64
	next, err := m.Store.NextID()
	if err != nil {
		return err
	}
	claimed := map[projections.RecordID]bool{}
	for i := range rows {
		row := &rows[i]
		stored, err := m.Store.Row(row.ID)
		switch {
		case err != nil:
			return err
		case row.ID >= next || stored != nil && (stored.Channel != row.Channel || stored.Received != row.Received.UnixMilli()):
			return fault.Errorf(fault.Refused, "foreign-archive",
				"message %d of the archive is not one that this store received", row.ID).
				WithHint("restore it in the project that wrote it; `ebb archive cat` reads it anywhere")
		case m.Store.WasPurged(row.ID):
			result.Purged++
		case stored != nil && (stored.Dropped == 0 || !row.ContentDropped.IsZero()):
			result.Present++
		default:
			r, err := m.revive(row, stored, claimed)
			if err != nil {
				return err
			}
			revivals = append(revivals, r)
			ids = append(ids, row.ID)
		}
	}
	if len(revivals) == 0 {
		return nil
	}
	err = m.Log.Commit(func(tx eventlog.Tx) error {
		for _, r := range revivals {
			slot, pair, err := tx.NewSlot()
			if err != nil {
				return err
			}
			content := &pair[keys.Content]
			r.Slot = slot
			r.Row = tx.Seal(&pair[keys.Row], r.ID, event.Marshal(&r.secret))
			if r.Dropped == 0 {
				r.Fields = tx.Seal(content, r.ID, project.EncodeFields(&r.fields))
				r.Parts = tx.Seal(content, r.ID, event.Pack(r.outputs.Parts))
				r.Error = r.outputs.Seal(tx, content, r.ID)
				for i, answer := range r.answers {
					if answer != nil {
						r.outputs.Deliveries[i].Answer = tx.Seal(content, r.ID, answer.Encode())
					}
				}
			}
			r.Deliveries = r.outputs.Deliveries
			tx.Add(&event.Restored{Message: r.Message})
		}
		tx.Audit(auditlog.About(done, audit.RangesOf(ids...)))
		return nil
	})
	if err == nil {
		result.IDs = append(result.IDs, ids...)
	}
	return err
}
