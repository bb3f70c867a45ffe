package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// RestoreArchive implements admin.Service.
func (e *Engine) RestoreArchive(ctx context.Context, caller admin.Caller, req admin.ArchiveRequest) (result admin.ArchiveRestoreResult, err error) {
	path, done, err := e.openArchive(ctx, caller, audit.ArchiveRestore, req.File)
	if err != nil {
		return result, err
	}
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	// A purge that was cut short has not yet barred all that it is to remove.
	if err := cmp.Or(e.derive(ctx, caller.Progress), e.resumePurges(ctx)); err != nil {
		return result, e.refuse(done, explain(err))
	}
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	file := audit.Detail{"file": done.Detail["file"]}
	var batch []archive.Row
	size := int64(0)
	flush := func() error {
		defer func() { batch, size = nil, 0 }()
		return e.deciding(func() error {
			return e.restoreRows(entry(caller, audit.ArchiveRestore, done.Channel, maps.Clone(file)), batch, &result)
		})
	}
	for row, err := range archive.Scan(path, e.project().archiveKeys(), archive.Whole) {
		if batch, size = append(batch, row), size+row.Size; err == nil && size > batchBytes {
			err = errors.Join(ctx.Err(), flush())
		}
		if err != nil {
			return result, e.refuse(done, archiveFault(req.File, err))
		}
	}
	if err := flush(); err != nil {
		return result, e.refuse(done, explain(err))
	}
	if result.Restored = len(result.IDs); result.Restored == 0 {
		file["count"], file["present"], file["purged"] = audit.Int(0), audit.Int(result.Present), audit.Int(result.Purged)
		return result, e.record(entry(caller, audit.ArchiveRestore, done.Channel, file))
	}
	return result, e.store.Erase()
}

func (e *Engine) restoreRows(done audit.Entry, rows []archive.Row, result *admin.ArchiveRestoreResult) error {
	var revivals []*revival
	var ids []uint64
	next, err := e.nextID()
	if err != nil {
		return err
	}
	claimed := map[keys.Tag]bool{}
	for i := range rows {
		row := &rows[i]
		stored, err := e.store.Row(row.ID)
		switch {
		case err != nil:
			return err
		case row.ID >= next || stored != nil && (stored.Channel != row.Channel || stored.Received != row.Received.UnixMilli()):
			return admin.Errorf(admin.Refused, "foreign-archive", "message %d of the archive is not one that this store received", row.ID).
				WithHint("restore it in the project that wrote it; `ebb archive cat` reads it anywhere")
		case e.store.WasPurged(row.ID):
			result.Purged++
		case stored != nil && (stored.Dropped == 0 || !row.ContentDropped.IsZero()):
			result.Present++
		default:
			r, err := e.revive(row, stored, claimed)
			if err != nil {
				return err
			}
			revivals, ids = append(revivals, r), append(ids, row.ID)
		}
	}
	if len(revivals) == 0 {
		return nil
	}
	err = e.log.Commit(func(tx eventlog.Tx) error {
		for _, r := range revivals {
			slot, pair, err := tx.NewSlot()
			if err != nil {
				return err
			}
			content := &pair[keys.Content]
			if r.Slot, r.Row = slot, tx.Seal(&pair[keys.Row], r.ID, event.Marshal(&r.secret)); r.Dropped == 0 {
				r.Fields, r.Parts = tx.Seal(content, r.ID, encodeFields(&r.fields)), tx.Seal(content, r.ID, event.Pack(r.outputs.parts))
				r.Error = r.outputs.seal(tx, content, r.ID)
			}
			r.Deliveries = r.outputs.deliveries
			tx.Add(&event.Restored{Message: r.Message})
		}
		tx.Audit(about(done, audit.RangesOf(ids...)))
		return nil
	})
	if err == nil {
		result.IDs = append(result.IDs, ids...)
	}
	return err
}
