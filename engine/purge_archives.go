package engine

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/projections"
)

// archivedCopy is what a purge, or an archive's own clock, needs to know of one line of an archive.
type archivedCopy struct {
	id              uint64
	channel, tenant string
	matches         bool
	holding         projections.Holding
}

// archivedFile is the ids in one archive, and those of its lines that match or are held.
type archivedFile struct {
	path   string
	ids    audit.Ranges
	copies []archivedCopy
	err    error
}

// subject reads an archived message by today's definitions where it still can,
// since they may have changed since it was archived.
func (e *Engine) subject(row *archive.Row) (today, then reading) {
	then.secret = event.Secret{Tenant: row.Tenant, Key: row.Key}
	for name, values := range row.Fields {
		then.fields.Values = append(then.fields.Values, event.Field{Name: name, Values: values})
	}
	if c := e.channel(row.Channel); c != nil && row.Body != nil {
		s := c.schema.Load()
		if today = s.read(row.Body); today.unparsed == nil {
			s.note(&today.fields, row.Meta)
			return today, then
		}
	}
	return then, then
}

// holdsOnCopy returns what holds an archived message: a hold that covers it by
// either definitions, or whatever holds the record that it is a version of.
func (e *Engine) holdsOnCopy(holds *projections.Holds, row *archive.Row, today, then reading) (holding projections.Holding, err error) {
	for _, r := range []reading{today, then} {
		ids, err := holds.Matching(projections.Subject{
			ID: row.ID, Channel: row.Channel, Tenant: e.tenantTag(r.secret.Tenant), Fields: func() (event.Fields, error) { return r.fields, nil },
		})
		if holding.IDs = append(holding.IDs, ids...); err != nil {
			return holding, err
		}
	}
	stored, err := e.store.Row(row.ID)
	if err == nil && stored == nil && today.secret.Key != "" {
		if stored, err = e.store.Current(e.store.Tags.Key(row.Channel, today.secret.Key)); stored != nil && stored.Tenant != e.tenantTag(today.secret.Tenant) {
			stored = nil
		}
	}
	if err != nil || stored == nil {
		return holding, err
	}
	more, err := holds.On(stored)
	return projections.Holding{IDs: append(holding.IDs, more.IDs...), Field: more.Field}, err
}

// readCopies reads one archive. It keeps the lines that match, and those that are held.
func (e *Engine) readCopies(ctx context.Context, path string, holds *projections.Holds, match func(*archive.Row, reading) bool) archivedFile {
	file := archivedFile{path: path}
	var ids []uint64
	for row, err := range archive.Scan(path, e.project().archiveKeys(), archive.Whole) {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return archivedFile{path: path, err: err}
		}
		today, then := e.subject(&row)
		c := archivedCopy{id: row.ID, channel: row.Channel, tenant: today.secret.Tenant, matches: match(&row, today)}
		if c.holding, err = e.holdsOnCopy(holds, &row, today, then); err != nil {
			return archivedFile{path: path, err: err}
		}
		if ids = append(ids, row.ID); c.matches || c.holding.Any() {
			file.copies = append(file.copies, c)
		}
	}
	file.ids = audit.RangesOf(ids...)
	return file
}

func channelOf(archivePath string) string { return filepath.Base(filepath.Dir(archivePath)) }

// matchesCopy is query.matches for a line of an archive.
func (p *purge) matchesCopy(row *archive.Row, r reading) bool {
	q := p.q
	if p.began.Before != 0 && row.ID >= p.began.Before {
		return false
	}
	if p.resumed && p.e.store.WasPurged(row.ID) {
		return true
	}
	if len(p.records) > 0 && r.secret.Key != "" {
		if tenant, ok := p.records[p.e.store.Tags.Key(row.Channel, r.secret.Key)]; ok && tenant == p.e.tenantTag(r.secret.Tenant) {
			return true
		}
	}
	d := q.defined[row.Channel]
	return (q.Message == 0 || q.Message == row.ID) && (q.Channel == "" || q.Channel == row.Channel) && (q.Tenant == "" || q.Tenant == r.secret.Tenant) &&
		!slices.ContainsFunc(q.Where, func(t event.Term) bool {
			return !slices.Contains(r.fields.Get(t.Field), t.Value) && (t.Field != d.Key || t.Value != r.secret.Key) && (t.Field != d.Tenant || t.Value != r.secret.Tenant)
		})
}

// purgeArchives takes the matching messages out of every archive. A message
// matches, or is held, if any copy of it does or is: a later copy may have no fields.
func (p *purge) purgeArchives(ctx context.Context) error {
	settings := p.e.project().Archive
	if settings == nil {
		return nil
	}
	paths, err := archive.Files(settings.Dir)
	if err == nil && !p.preview {
		_, err = archive.Tidy(settings.Dir)
	}
	if err != nil {
		p.gap(admin.Unsearched{File: settings.Dir, Count: 1, Cause: err.Error()})
		return nil
	}
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return channelOf(path) == archive.AuditChannel || p.q.Channel != "" && channelOf(path) != p.q.Channel
	})
	for again := true; again; {
		holds, err := p.e.currentHolds()
		if err != nil {
			return err
		}
		files, err := p.searchArchives(ctx, paths, holds)
		if err != nil {
			return err
		}
		// A hold that is placed meanwhile sends what is left of the work back to the start.
		for again, paths = false, nil; len(files) > 0; files = files[1:] {
			if !again {
				if again, err = p.rewrite(ctx, files[0], holds); err != nil {
					return err
				}
			}
			if again {
				paths = append(paths, files[0].path)
			}
		}
	}
	return nil
}

func (p *purge) searchArchives(ctx context.Context, paths []string, holds *projections.Holds) (readable []archivedFile, err error) {
	files := make([]archivedFile, len(paths))
	var readers errgroup.Group
	var mu sync.Mutex
	done, unparsed := 0, map[string]map[uint64]bool{}
	readers.SetLimit(4)
	for i, path := range paths {
		readers.Go(func() error {
			var blind []uint64
			files[i] = p.e.readCopies(ctx, path, holds, func(row *archive.Row, r reading) bool {
				if p.q.cannotSearch(row) {
					blind = append(blind, row.ID)
				}
				return p.matchesCopy(row, r)
			})
			mu.Lock()
			defer mu.Unlock()
			for _, id := range blind {
				if unparsed[channelOf(path)] == nil {
					unparsed[channelOf(path)] = map[uint64]bool{}
				}
				unparsed[channelOf(path)][id] = true
			}
			done++
			p.caller.Progress("searching archives", int64(done), int64(len(paths)))
			return ctx.Err()
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	for channel, ids := range unparsed {
		if !slices.ContainsFunc(p.result.Gaps, func(g admin.Unsearched) bool { return g.Channel == channel && g.Cause == blindCopies }) {
			p.gap(admin.Unsearched{Channel: channel, Count: len(ids), IDs: audit.RangesOf(slices.Collect(maps.Keys(ids))...), Cause: blindCopies})
		}
	}
	for _, file := range files {
		if file.err != nil {
			p.gap(admin.Unsearched{Channel: channelOf(file.path), File: p.e.archiveName(file.path), Count: 1, Cause: file.err.Error()})
		} else {
			readable = append(readable, file)
		}
	}
	return readable, p.takeCopies(readable, holds)
}

const blindCopies = "archived messages did not parse, or their channel lacks the field"

// cannotSearch reports whether an archived message may match without the selector being able to tell.
func (q *query) cannotSearch(row *archive.Row) bool {
	if q.Message != 0 || q.Tenant == "" && len(q.Where) == 0 || row.Body == nil {
		return false
	}
	return q.lacking[row.Channel] != "" || row.Unparsed && (q.filter.Channels == nil || slices.Contains(q.filter.Channels, row.Channel))
}

func (p *purge) takeCopies(files []archivedFile, holds *projections.Holds) error {
	for _, file := range files {
		for _, c := range file.copies {
			if !c.matches || p.verdicts[c.id] != nil {
				continue
			}
			p.verdicts[c.id] = &verdict{group: p.group(c.channel, c.tenant)}
			// Its row may still be here, with no content left to match by.
			row, err := p.e.store.Row(c.id)
			if err == nil && row != nil {
				err = p.take(row, holds)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, file := range files {
		for _, c := range file.copies {
			if v := p.verdicts[c.id]; v != nil {
				p.keep(v, c.holding)
			}
		}
	}
	return nil
}

// rewrite takes what goes out of one archive, unless the holds are no longer those it was read under.
func (p *purge) rewrite(ctx context.Context, file archivedFile, holds *projections.Holds) (stale bool, err error) {
	e := p.e
	var going, unstored []uint64
	for id := range file.ids.All() {
		if v := p.verdicts[id]; v != nil && v.goes() {
			if going = append(going, id); !v.stored {
				unstored = append(unstored, id)
			}
		}
	}
	if len(going) == 0 {
		return false, ctx.Err()
	}
	if !p.preview {
		e.destroying.Lock()
		defer e.destroying.Unlock()
		if now, err := e.currentHolds(); err != nil || now != holds {
			return true, err
		}
		ids := audit.RangesOf(going...)
		detail := audit.Detail{"reason": audit.Text(byPurge), "file": audit.Text(e.archiveName(file.path))}
		if err := e.record(about(entry(p.caller, audit.ArchiveDelete, channelOf(file.path), detail), ids), &event.Purged{IDs: going}); err != nil {
			return false, err
		}
		crash.At("purge.archive")
		all := e.project().archiveKeys()
		if _, err := archive.Rewrite(file.path, all, all[0], func(row archive.Row) bool { return !ids.Contains(row.ID) }); err != nil {
			return false, err
		}
	}
	p.result.ArchivesRewritten++
	for _, id := range going {
		p.verdicts[id].group.Archived++
	}
	for _, id := range unstored {
		p.verdicts[id].gone = !p.preview
	}
	return false, ctx.Err()
}
