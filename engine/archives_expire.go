package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/retention"
)

// archiveExpiry is one pass of `archive.keep`.
type archiveExpiry struct {
	e      *Engine
	caller admin.Caller
	report *retention.Report
	// held lasts for the pass, since a later copy of a message may have no fields to be held by.
	held map[uint64]bool
	read int64
}

// expireArchives applies `archive.keep` or, if the report is of a dry run, only
// counts. An archive that holds a held message keeps that message alone.
func (e *Engine) expireArchives(ctx context.Context, caller admin.Caller, now time.Time, report *retention.Report) error {
	p := e.project()
	if p.Archive == nil || !p.Archive.Keep.Finite() {
		return nil
	}
	x := archiveExpiry{e: e, caller: caller, report: report, held: map[uint64]bool{}}
	paths, err := archive.Files(p.Archive.Dir)
	for _, path := range paths {
		// The name saves opening every archive at every sweep.
		if at, own := archive.NamedAt(path); own && !p.Archive.Keep.Passed(at, now) {
			continue
		}
		header, fileErr := archive.ReadHeader(path, p.archiveKeys())
		for again := fileErr == nil && p.Archive.Keep.Passed(header.Created, now); again && fileErr == nil; {
			again, fileErr = x.expire(ctx, path)
		}
		if err = errors.Join(err, archiveFault(e.archiveName(path), withoutPath(fileErr))); ctx.Err() != nil {
			break
		}
	}
	report.Held += len(x.held)
	return err
}

// expire removes what no hold keeps of one archive, unless the holds change while it is read.
func (x *archiveExpiry) expire(ctx context.Context, path string) (stale bool, err error) {
	e := x.e
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	holds, err := e.currentHolds()
	if err != nil {
		return false, err
	}
	file := e.readCopies(ctx, path, holds, func(*archive.Row, reading) copyMatch { return noMatch })
	if err := cmp.Or(file.err, ctx.Err()); err != nil {
		return false, err
	}
	x.read++
	x.caller.Progress("expiring archives", x.read, 0)
	for _, c := range file.copies {
		x.held[c.id] = true
	}
	var going audit.Ranges
	for id := range file.ids.All() {
		if !x.held[id] {
			going.Add(id)
		}
	}
	whole := going.Count() == file.ids.Count()
	if !x.report.DryRun && (whole || len(going) > 0) {
		detail := audit.Detail{"reason": audit.Text(byRetention), "file": audit.Text(e.archiveName(path))}
		stale, err = e.destroyCopies(ctx, holds, about(entry(x.caller, audit.ArchiveDelete, e.knownChannel(file.channel), detail), going), func() error {
			if whole {
				return archive.Remove(path)
			}
			return e.rewriteArchive(path, going)
		})
	}
	if whole && !stale && err == nil {
		x.report.ArchivesExpired++
	}
	return stale, err
}
