package place

import (
	"context"
	"errors"
	"math"
	"path"
	"slices"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/projections"
)

// An archive that someone puts back may hold what a purge has erased everywhere else.

// takeBack returns the events that put back on the inventory the forgotten archives that the store has again,
// and that reopen the purges which ended without them.
func (a *Archives) takeBack(l Listing) (events []event.Event, err error) {
	since := int64(math.MaxInt64)
	for name, listed := range l.listed {
		if listed.Forgotten != 0 {
			since = min(since, listed.Forgotten)
			listed.Forgotten, listed.Changed = 0, true
			l.listed[name] = listed
			events = append(events, &listed)
		}
	}
	if len(events) == 0 {
		return nil, nil
	}
	reopened, err := a.ReopenPurges(since)
	return append(events, reopened...), err
}

// AwaitPurges lets the purges that ended without an archive search it, before it is restored. It refuses
// an archive that is not in the store, where they could.
func (a *Archives) AwaitPurges(ctx context.Context, file archive.File) error {
	header, err := file.Header(ctx, a.Settings.Current().ArchiveKeys())
	if err != nil {
		return err
	}
	l, err := a.Tidy(ctx)
	if err != nil {
		return err
	}
	for _, listed := range l.Forgotten {
		if listed.Channel != header.Channel || header.Contradicts(path.Base(listed.File)) {
			continue
		}
		if reopened, err := a.ReopenPurges(listed.Forgotten); err != nil || len(reopened) == 0 {
			return err
		}
		return fault.Errorf(fault.Refused, "archive-forgotten", "this archive was forgotten, and purges have since ended without it").
			WithHint("put it back in the archive folder, so that they can search it, and restore it from there")
	}
	return nil
}

// removeReturnedCopies takes the purged messages out of each archive that has changed since it was last seen to have none.
// It then lists the store again.
func (a *Archives) removeReturnedCopies(ctx context.Context, caller access.Caller, l *Listing) (err error) {
	// An open purge takes its own, and counts them.
	if projections.Look(a.Store, func(s *event.Checkpoint) bool { return len(s.Purges) > 0 }) {
		return nil
	}
	changed := false
	for _, found := range l.Files {
		if listed := l.listed[found.Name]; listed.Changed && ctx.Err() == nil {
			changed = true
			file := &archivedFile{File: found, listed: listed, auditName: a.AuditName(found)}
			err = errors.Join(err, ArchiveFault(file.auditName, disk.WithoutPath(a.removePurged(ctx, caller, file))))
		}
	}
	if !changed {
		return nil
	}
	again, listErr := a.Tidy(ctx)
	*l = again
	return errors.Join(err, listErr)
}

func (a *Archives) removePurged(ctx context.Context, caller access.Caller, file *archivedFile) error {
	anyPurged := projections.Look(a.Store, func(s *event.Checkpoint) bool { return len(s.Purged) > 0 })
	if x := a.currentIndex(ctx, file.File, file.listed.Channel); x != nil && anyPurged {
		anyPurged = a.Store.AnyPurged(x.IDs)
	}
	if anyPurged && file.listed.Channel != archive.AuditChannel {
		a.read(ctx, file, func(row *archive.Row, _ project.Reading) copyMatch {
			if a.Store.WasPurged(row.ID) {
				return asStray
			}
			return noMatch
		})
	}
	if file.err != nil {
		return ctx.Err() // `ebb check`, and each purge, names one that cannot be read
	}
	if len(file.copies) > 0 {
		if err := a.askTable(ctx, file); err != nil {
			return err
		}
		strays := map[uint64][]*archivedCopy{}
		for _, c := range file.copies {
			strays[c.id] = append(strays[c.id], c)
		}
		return a.removeStrays(ctx, caller, file, strays)
	}
	file.listed.Changed = false
	return a.Log.Append(new(file.listed))
}

// removeStrays takes out of an archive its copies of messages that an earlier purge barred, unless they are held.
// They are no part of any receipt, so they have an audit entry of their own.
func (a *Archives) removeStrays(ctx context.Context, caller access.Caller, file *archivedFile, strays map[uint64][]*archivedCopy) error {
	var ids []uint64
	for _, c := range file.copies {
		if strays[c.id] != nil {
			ids = append(ids, c.id)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	goes := func(id uint64, holds *projections.Holds) (bool, error) {
		// Only a copy with content can say whether a hold on a field covers the message.
		if holds.SelectByValue() && !slices.ContainsFunc(strays[id], func(c *archivedCopy) bool { return !c.dropped }) {
			return false, nil
		}
		for _, c := range strays[id] {
			if holding, err := c.holding(a.Store, holds); err != nil || holding.Any() {
				return false, err
			}
		}
		return true, nil
	}
	batch := deletion.Batch{Caller: caller, Reason: deletion.ByPurge, Detail: audit.Detail{"again": audit.Bool(true)}}
	if _, err := a.destroy(ctx, batch, file, ids, goes, false); !errors.Is(err, archive.ErrLocked) {
		return err
	}
	return nil
}
