package place

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/projections"
	"ebb/retention"
)

// archiveExpiry is one pass of `archive.keep`.
type archiveExpiry struct {
	archives *Archives
	caller   access.Caller
	report   *retention.Report
	// held lasts for the pass, since a later copy of a message may have no fields to be held by.
	held map[uint64]bool
	read int64
	// unread is set once an archive is missing or could not be read. Only it may show a later copy to be held.
	unread bool
}

// Expire implements Place. It applies `archive.keep`. An archive that holds a held message keeps that message alone.
func (a *Archives) Expire(ctx context.Context, s *Sweep) error {
	var l Listing
	list := a.Tidy
	if s.Report.DryRun {
		list = a.List
	}
	err := a.Deleter.Maintain(func() (err error) {
		if l, err = list(ctx); err == nil && !s.Report.DryRun {
			s.NoteFailure(ctx, "the archives", a.removeReturnedCopies(ctx, s.Caller, &l))
		}
		return err
	})
	if p := a.Settings.Current(); err == nil && p.Archive != nil && p.Archive.Keep.Finite() {
		x := archiveExpiry{archives: a, caller: s.Caller, report: &s.Report, held: map[uint64]bool{}}
		err = x.expireAll(ctx, p, l)
	}
	s.NoteFailure(ctx, "archive.keep", err)
	return nil
}

func (x *archiveExpiry) expireAll(ctx context.Context, p *project.Settings, l Listing) error {
	a, now := x.archives, x.report.At
	err := l.Err
	x.unread = len(l.Missing) > 0
	for _, listed := range l.Missing {
		if at, _ := archive.NamedAt(listed.File); p.Archive.Keep.Passed(at, now) {
			err = errors.Join(err, fmt.Errorf("%s is due, and is missing", listed.File))
			break
		}
	}
	for _, found := range l.Files {
		// The name saves opening every archive at every sweep.
		if at, own := archive.NamedAt(found.Name); own && !p.Archive.Keep.Passed(at, now) {
			continue
		}
		file := &archivedFile{File: found, listed: l.listed[found.Name], auditName: a.AuditName(found)}
		header, fileErr := file.Header(ctx, p.ArchiveKeys())
		if fileErr == nil && p.Archive.Keep.Passed(header.Created, now) {
			file.listed.Channel = header.Channel
			fileErr = a.Deleter.Maintain(func() error { return x.expire(ctx, file) })
		}
		x.unread = x.unread || fileErr != nil
		err = errors.Join(err, ArchiveFault(file.auditName, disk.WithoutPath(fileErr)))
		if ctx.Err() != nil {
			break
		}
	}
	x.report.Held += len(x.held)
	return err
}

// expire removes what no hold keeps of one archive.
func (x *archiveExpiry) expire(ctx context.Context, file *archivedFile) error {
	a := x.archives
	a.read(ctx, file, func(*archive.Row, project.Reading) copyMatch { return byItself })
	if file.err != nil {
		return file.err
	}
	if err := a.askTable(ctx, file); err != nil {
		return err
	}
	x.read++
	x.caller.Progress("expiring archives", x.read, 0)
	copies := make(map[uint64]*archivedCopy, len(file.copies))
	for _, c := range file.copies {
		copies[c.id] = c
	}
	goes := func(id uint64, holds *projections.Holds) (bool, error) {
		holding, err := copies[id].holding(a.Store, holds)
		if holding.Any() {
			x.held[id] = true
		}
		doubted := x.unread && copies[id].dropped && holds.SelectByValue()
		return !x.held[id] && !doubted, err
	}
	batch := deletion.Batch{Caller: x.caller, Reason: deletion.ByRetention, Detail: audit.Detail{}}
	gone, err := a.destroy(ctx, batch, file, slices.Collect(file.ids.All()), goes, x.report.DryRun)
	if err == nil && gone.Count() == file.ids.Count() {
		x.report.ArchivesExpired++
	}
	return err
}
