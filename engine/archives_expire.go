package engine

import (
	"context"
	"errors"
	"time"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/retention"
)

// expireArchives applies `archive.keep`. An archive that holds a held message keeps that message alone.
func (e *Engine) expireArchives(ctx context.Context, caller admin.Caller, now time.Time, report *retention.Report) error {
	p := e.project()
	if p.Archive == nil || !p.Archive.Keep.Finite() {
		return nil
	}
	paths, err := archive.Files(p.Archive.Dir)
	held := map[uint64]bool{} // a later copy may have no fields to be held by
	for _, path := range paths {
		header, fileErr := archive.ReadHeader(path, p.archiveKeys())
		if fileErr == nil && !p.Archive.Keep.Passed(header.Created, now) {
			break
		} else if fileErr == nil {
			fileErr = e.expireArchive(ctx, caller, path, held, report)
		}
		if err = errors.Join(err, archiveFault(e.archiveName(path), fileErr)); ctx.Err() != nil {
			break
		}
	}
	return err
}

func (e *Engine) expireArchive(ctx context.Context, caller admin.Caller, path string, held map[uint64]bool, report *retention.Report) error {
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	e.destroying.Lock()
	defer e.destroying.Unlock()
	holds, err := e.currentHolds()
	if err != nil {
		return err
	}
	done := entry(caller, audit.ArchiveDelete, "", audit.Detail{"reason": audit.Text(byRetention), "file": audit.Text(e.archiveName(path))})
	var going audit.Ranges
	kept := 0
	if channelOf(path) != archive.AuditChannel {
		file := e.readCopies(ctx, path, holds, func(*archive.Row, reading) bool { return false })
		if file.err != nil {
			return file.err
		}
		for _, c := range file.copies {
			held[c.id] = true
		}
		for id := range file.ids.All() {
			if held[id] {
				kept++
			} else {
				going.Add(id)
			}
		}
		if report.Held, done.Channel = report.Held+kept, e.knownChannel(channelOf(path)); len(going) == 0 && kept > 0 {
			return nil
		}
	}
	if err := e.record(about(done, going)); err != nil {
		return err
	}
	if all := e.project().archiveKeys(); kept > 0 {
		_, err := archive.Rewrite(path, all, all[0], func(row archive.Row) bool { return held[row.ID] })
		return err
	}
	report.ArchivesExpired++
	return archive.Remove(path)
}
