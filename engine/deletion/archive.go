package deletion

import (
	"context"
	"errors"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/retention"
)

// archive copies a batch's rows to a new archive, and keeps the batch from taking any that change afterwards.
func (d *Deleter) archive(ctx context.Context, b *Batch) (err error) {
	file := retention.ArchivedFile{Channel: b.Channel, Step: retention.DeleteRow}
	file.File, err = d.writeArchive(ctx, b.Channel, string(file.Step), func(w *archive.Writer) error {
		for _, row := range b.Rows {
			whole, err := d.Store.Whole(row)
			if err != nil {
				return err
			}
			if err := w.Add(whole); err != nil {
				return err
			}
			file.Refs = append(file.Refs, retention.Ref{ID: row.ID, Version: row.Version})
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.Archive = file.File
	b.Judge = AtVersions(b.Rows, b.Judge)
	return d.RecordArchive(b.Caller, file)
}

// RecordArchive commits, with its audit entry, that a verified file holds some messages.
func (d *Deleter) RecordArchive(caller access.Caller, file retention.ArchivedFile) error {
	archived := &event.Archived{Channel: file.Channel, Step: string(file.Step), File: file.File}
	for _, ref := range file.Refs {
		archived.IDs = append(archived.IDs, ref.ID)
		archived.Versions = append(archived.Versions, ref.Version)
	}
	entry := auditlog.Entry(caller, audit.Archive, file.Channel, audit.Detail{
		"step": audit.Text(file.Step), "file": audit.Text(file.File),
	})
	return d.Auditor.Record(auditlog.About(entry, audit.RangesOf(archived.IDs...)), archived)
}

// writeArchive returns the name of a finished and verified archive, or leaves nothing.
func (d *Deleter) writeArchive(
	ctx context.Context, channel, step string, fill func(*archive.Writer) error,
) (name string, err error) {
	w, err := archive.NewWriter(ctx, d.Archives(), channel, step, d.Settings.Current().ArchiveKeys()[0])
	if err != nil {
		return "", err
	}
	if err = fill(w); err == nil {
		err = w.Finish()
	}
	if err == nil {
		err = w.Verify()
	}
	if err != nil {
		return "", errors.Join(err, w.Remove())
	}
	return w.Name(), nil
}

// ArchiveUnstored gives ids to failed messages of one channel that were never stored, and archives them.
func (d *Deleter) ArchiveUnstored(ctx context.Context, caller access.Caller, rows []archive.Row) (name string, err error) {
	err = d.Log.Commit(func(tx eventlog.Tx) (err error) {
		taken := &event.IDsTaken{First: tx.NextID(), Count: len(rows)}
		for i := 0; i < len(rows) && err == nil; i++ {
			rows[i].ID, _, err = tx.NewMessage()
		}
		tx.Add(taken)
		return err
	})
	if err != nil {
		return "", err
	}
	file := retention.ArchivedFile{Channel: rows[0].Channel, Step: retention.DeleteFailed}
	file.File, err = d.writeArchive(ctx, file.Channel, string(file.Step), func(w *archive.Writer) error {
		for _, row := range rows {
			if err := w.Add(row); err != nil {
				return err
			}
			file.Refs = append(file.Refs, retention.Ref{ID: row.ID})
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return file.File, d.RecordArchive(caller, file)
}
