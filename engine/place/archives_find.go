package place

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ebb/archive"
	"ebb/engine/deletion"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Find adds the archived messages that match, and names what it could not search.
func (a *Archives) Find(ctx context.Context, p *Purge) error {
	answers := Answers{Log: a.Log, Store: a.Store}
	if err := answers.recall(p); err != nil {
		return err
	}
	if err := a.chooseArchives(ctx, p); err != nil {
		return err
	}
	a.learnTypes(ctx, p.Query)
	known := len(p.records)
	err := a.searchArchives(ctx, p, p.archives)
	// A record found only in an archive may have older versions in any other.
	if err == nil && len(p.records) > known {
		err = a.searchArchives(ctx, p, p.archives)
	}
	// A message matches if any copy of it does, and its other copies may be what a hold covers.
	if err == nil {
		err = a.searchArchives(ctx, p, slices.DeleteFunc(slices.Clone(p.archives), p.hasEveryCopy))
	}
	if err != nil {
		return err
	}
	p.archivesUnread = p.Missing != "" || slices.ContainsFunc(p.archives, func(file *archivedFile) bool { return file.err != nil })
	if err := p.judgeCopies(); err != nil {
		return err
	}
	p.reportUnsearchedArchives()
	if p.StaysOpen() {
		if err := answers.keepRecords(p); err != nil {
			return err
		}
	}
	return a.markVersions(p)
}

// chooseArchives walks the inventory and the store for the archives that may hold a match.
func (a *Archives) chooseArchives(ctx context.Context, p *Purge) error {
	settings, list := a.Settings.Current(), a.Tidy
	if p.Preview {
		list = a.List
	}
	l, err := list(ctx)
	if err != nil {
		return err
	}
	if p.Preview {
		l.FindOldVersions(ctx, settings)
	}
	l.FindMisplaced(ctx, settings)
	if settings.Archive != nil {
		p.Answer(KindArchives, KindArchives)
	}
	away := l.Err != nil
	if away {
		p.archiveGap(search.Unsearched{
			File: archivesAt(settings), Count: 1, Cause: l.Err.Error(),
		}, "the archive folder could not be listed")
	}
	for _, listed := range l.Missing {
		if p.mayReach(listed) {
			gap := search.Unsearched{Channel: listed.Channel, File: listed.File, Count: 1, Cause: l.whyMissing(settings, listed)}
			p.archiveGap(gap, "missing: "+listed.File)
			away = true
		}
	}
	if away {
		p.Missing = l.Digest()
		p.Awaits = append(p.Awaits, "archives that are missing")
	}
	a.reportOldVersions(p, l)
	p.reportMisplaced(l)
	for _, listed := range l.Forgotten {
		if p.mayReach(listed) {
			p.Forgotten = append(p.Forgotten, listed.File)
		}
	}
	for _, file := range l.Files {
		listed, known := l.listed[file.Name]
		if !known {
			listed.Channel = file.Folder()
			// The file may have been moved, so only its header says whose it is.
			if header, err := file.Header(ctx, settings.ArchiveKeys()); err == nil {
				listed.Channel = header.Channel
			}
		}
		if p.mayReach(listed) {
			p.archives = append(p.archives, &archivedFile{File: file, listed: listed, auditName: a.AuditName(file)})
		}
	}
	return nil
}

// mayReach reports whether an archive can hold a match, by what the inventory knows of it.
func (p *Purge) mayReach(listed event.ArchiveListed) bool {
	q := p.Query
	return listed.Channel != archive.AuditChannel && q.ReachesChannel(listed.Channel) && q.ReachesIDsFrom(listed.Channel, listed.First)
}

// searchArchives reads archives on every core, and gives the messages that match their verdicts.
func (a *Archives) searchArchives(ctx context.Context, p *Purge, files []*archivedFile) error {
	var readers errgroup.Group
	var mu sync.Mutex
	done := 0
	readers.SetLimit(min(runtime.NumCPU(), 4))
	for _, file := range files {
		readers.Go(func() error {
			a.search(ctx, p, file)
			mu.Lock()
			defer mu.Unlock()
			done++
			p.Caller.Progress("searching archives", int64(done), int64(len(files)))
			return ctx.Err()
		})
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	holds, err := p.store.CurrentHolds()
	if err != nil {
		return err
	}
	for _, file := range files {
		for _, c := range file.copies {
			if err := p.takeCopy(c, holds); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Archives) search(ctx context.Context, p *Purge, file *archivedFile) {
	file.blind = nil
	known := a.currentIndex(ctx, file.File, file.listed.Channel)
	if p.passesOver(known, file) {
		return
	}
	var made *archive.Index
	if known == nil && !p.Preview {
		made = a.newIndex(file.listed.Channel)
	}
	a.read(ctx, file, func(row *archive.Row, r project.Reading) copyMatch {
		if made != nil {
			a.indexReading(made, row, &r)
		}
		picked, inDoubt := a.picks(p.Query, row, &r)
		if inDoubt {
			file.blind.Add(row.ID)
		}
		return p.matchCopy(row, r, picked)
	})
	// One with a match is about to be rewritten.
	if made != nil && file.err == nil && len(file.copies) == 0 {
		made.IDs = file.ids
		a.writeIndex(ctx, file.File, made)
	}
}

// matchCopy says whether the purge takes a line of an archive, given whether its selector picks the line.
func (p *Purge) matchCopy(row *archive.Row, r project.Reading, picked bool) copyMatch {
	switch {
	case p.Began.Before != 0 && firstOf(row.ID, row.Ancestors) >= p.Began.Before && row.ID < event.FirstRowID:
		return noMatch
	case p.Began.RowsBefore != 0 && row.ID >= p.Began.RowsBefore:
		return noMatch
	case p.rowsFrom[row.Channel] != 0 && row.ID >= p.rowsFrom[row.Channel]:
		return noMatch
	case picked, p.Barred.Contains(row.ID):
		return byItself
	case len(p.records) > 0 && r.Secret.Key != "" && p.isOlderVersion(row, r.Secret):
		return asVersion
	case p.verdicts[row.ID] != nil:
		return byID
	case !p.Preview && p.store.WasPurged(row.ID):
		return asStray
	}
	return noMatch
}

func (p *Purge) isOlderVersion(row *archive.Row, secret event.Secret) bool {
	record := projections.RecordID{Key: p.store.Tags.Key(row.Channel, secret.Key), Tenant: p.store.TenantTag(secret.Tenant)}
	return row.ID < p.records[record]
}

func (p *Purge) takeCopy(c *archivedCopy, holds *projections.Holds) error {
	if c.match == asStray {
		return nil
	}
	if p.verdicts[c.id] == nil {
		p.verdicts[c.id] = &verdict{group: p.group(c.channel, c.today.tenant), version: c.match == asVersion}
		// Its row may still be here, with no content left to match by.
		row, err := p.store.Row(c.id)
		if err == nil && row != nil {
			err = p.take(row, holds)
		}
		if err != nil {
			return err
		}
	}
	if c.match != byItself || !c.current {
		return nil
	}
	return p.takeVersions(projections.RecordID{Key: c.key, Tenant: p.store.TenantTag(c.today.tenant)}, c.id, holds)
}

// hasEveryCopy reports whether the search kept each of a file's lines whose message matches.
func (p *Purge) hasEveryCopy(file *archivedFile) bool {
	kept := 0
	for _, c := range file.copies {
		if p.verdicts[c.id] != nil {
			kept++
		}
	}
	return len(p.matching(file)) <= kept
}

// matching returns the ids in a file that have a verdict.
func (p *Purge) matching(file *archivedFile) (ids []uint64) {
	if len(p.verdicts) < file.ids.Count() {
		for id := range p.verdicts {
			if file.ids.Contains(id) {
				ids = append(ids, id)
			}
		}
		slices.Sort(ids)
		return ids
	}
	for id := range file.ids.All() {
		if p.verdicts[id] != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// judgeCopies gives each verdict its copies, and checks the holds on them.
func (p *Purge) judgeCopies() error {
	holds, err := p.store.CurrentHolds()
	if err != nil {
		return err
	}
	for _, file := range p.archives {
		for _, c := range file.copies {
			if v := p.verdicts[c.id]; v != nil {
				v.copies = append(v.copies, c)
			} else {
				p.strays[c.id] = append(p.strays[c.id], c)
			}
		}
	}
	for _, v := range p.verdicts {
		if err := p.checkCopies(v, holds); err != nil {
			return err
		}
	}
	return nil
}

// checkCopies notes the holds on a message's archived copies. It reads no archive, so a new hold costs a purge nothing.
func (p *Purge) checkCopies(v *verdict, holds *projections.Holds) error {
	// Purging a message bars its id, and a later purge could then take a copy that a hold covers.
	v.doubted = v.doubted || p.archivesUnread && holds.SelectByValue() && !v.hasFields()
	for _, c := range v.copies {
		holding, err := c.holding(p.store, holds)
		if err != nil {
			return err
		}
		p.keep(v, holding)
	}
	return nil
}

func (p *Purge) reportUnsearchedArchives() {
	blind := map[string]audit.Ranges{}
	for _, file := range p.archives {
		if file.err != nil {
			gap := search.Unsearched{Channel: file.Folder(), File: file.Name, Count: 1, Cause: file.err.Error()}
			p.archiveGap(gap, "unreadable: "+file.auditName)
			p.Await("archives that cannot be read")
		} else if len(file.blind) > 0 {
			blind[file.listed.Channel] = append(blind[file.listed.Channel], file.blind...)
		}
	}
	for _, channel := range slices.Sorted(maps.Keys(blind)) {
		ids := audit.Merge(blind[channel])
		gap := search.Unsearched{
			Channel: channel, Count: ids.Count(), IDs: ids, Cause: "archived messages did not parse, or their channel lacks the field",
		}
		if RowsAmong(ids) > 0 {
			gap.IDs = nil
			gap.Cause = "rows were archived without the field's column, or the table could not say what type that has"
		}
		p.archiveGap(gap, channel+": "+gap.Cause)
	}
}

func (p *Purge) archiveGap(gap search.Unsearched, note string) {
	p.addGap(p.Answer(KindArchives, KindArchives), gap, note)
}

// markVersions bars, as this purge's own, the archived versions that match only through
// their record, since after a stop that may be gone.
func (a *Archives) markVersions(p *Purge) error {
	var ids []uint64
	for id, v := range p.verdicts {
		if v.version && !v.stored && v.goes() {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 || p.Preview {
		return nil
	}
	p.Began.Versions = slices.Compact(slices.Sorted(slices.Values(append(ids, p.Began.Versions...))))
	if err := a.Log.Append(new(p.Began)); err != nil {
		return err
	}
	return a.Deleter.Bar(ids)
}

// Remove takes what goes out of each archive that was searched.
func (a *Archives) Remove(ctx context.Context, p *Purge) error {
	for i, file := range p.archives {
		p.Caller.Progress("rewriting archives", int64(i), int64(len(p.archives)))
		if err := cmp.Or(ctx.Err(), a.purgeFile(ctx, p, file)); errors.Is(err, archive.ErrLocked) {
			p.noteLocked(file, err)
		} else if err != nil {
			return fmt.Errorf("archive %s: %w", file.auditName, disk.WithoutPath(err))
		}
	}
	return nil
}

func (a *Archives) purgeFile(ctx context.Context, p *Purge, file *archivedFile) error {
	if file.err != nil {
		return nil
	}
	if len(file.ids) == 0 && !p.Preview {
		return a.removeFile(ctx, file) // a stop came after it was emptied
	}
	if err := a.askTable(ctx, file); err != nil {
		p.keepInDoubt(file, err)
		return ctx.Err()
	}
	goes := func(id uint64, holds *projections.Holds) (bool, error) {
		v := p.verdicts[id]
		err := p.checkCopies(v, holds)
		return v.goes() && (v.gone || !v.stored || p.Preview), err
	}
	batch := deletion.Batch{Caller: p.Caller, Reason: deletion.ByPurge, Detail: p.BatchDetail()}
	gone, err := a.destroy(ctx, batch, file, p.matching(file), goes, p.Preview)
	if err != nil {
		return err
	}
	if len(gone) > 0 {
		p.ArchivesRewritten++
	}
	for id := range gone.All() {
		v := p.verdicts[id]
		v.group.Archived++
		v.gone = !p.Preview
		v.leftArchives = true
	}
	if len(p.strays) == 0 {
		return nil
	}
	file.ids = audit.RangesOf(slices.DeleteFunc(slices.Collect(file.ids.All()), gone.Contains)...)
	return a.removeStrays(ctx, p.Caller, file, p.strays)
}

// keepInDoubt counts an archive's matches as failed, and leaves the purge open to try them again.
func (p *Purge) keepInDoubt(file *archivedFile, cause error) {
	ids := p.matching(file)
	if len(ids) == 0 {
		return
	}
	for _, id := range ids {
		p.verdicts[id].locked = true
	}
	answer := p.Answer(KindArchives, KindArchives)
	if !slices.Contains(answer.Notes, cause.Error()) {
		answer.Notes = append(answer.Notes, cause.Error())
	}
	p.Await("archived rows whose table could not be asked")
}
