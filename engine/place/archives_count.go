package place

import (
	"context"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/bulk"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
)

// countedFile is an archive that Count has read.
type countedFile struct {
	archivedFile
	header archive.Header
}

// Count reads the archives for the messages that a query picks. It changes nothing, and waits for no sweep or purge.
func (a *Archives) Count(ctx context.Context, q *search.Query, progress access.ProgressFunc) (search.Archived, error) {
	found := search.Archived{Messages: map[string]int{}, Holds: map[uint64]bool{}}
	holds, err := a.Store.CurrentHolds()
	if err != nil {
		return found, err
	}
	l, err := a.List(ctx)
	if err != nil {
		return found, err
	}
	a.learnTypes(ctx, q)
	p := a.Settings.Current()
	inReach := func(channel string) bool {
		return channel != archive.AuditChannel && q.ReachesChannel(channel)
	}
	if l.Err != nil {
		found.Gaps = append(found.Gaps, search.Unsearched{File: archivesAt(p), Count: 1, Cause: l.Err.Error()})
	}
	for _, listed := range l.Missing {
		if inReach(listed.Channel) {
			gap := search.Unsearched{Channel: listed.Channel, File: listed.File, Count: 1, Cause: l.whyMissing(p, listed)}
			found.Gaps = append(found.Gaps, gap)
		}
	}
	picks := func(row *archive.Row, r project.Reading) copyMatch {
		if picked, _ := a.picks(q, row, &r); picked {
			return byItself
		}
		return noMatch
	}
	// read returns nil for an archive that cannot have a match.
	read := func(stored archive.File) (*countedFile, error) {
		if channel := l.listed[stored.Name].Channel; rulesOut(a.currentIndex(ctx, stored, channel), q, channel) {
			return nil, ctx.Err()
		}
		header, err := stored.Header(ctx, p.ArchiveKeys())
		if err == nil && !inReach(header.Channel) {
			return nil, ctx.Err()
		}
		file := &countedFile{archivedFile{File: stored}, header}
		a.read(ctx, &file.archivedFile, picks)
		return file, ctx.Err()
	}
	seen := map[uint64]bool{}
	done := 0
	for file, err := range bulk.Each(l.Files, read) {
		if err != nil {
			return found, err
		}
		done++
		progress("searching archives", int64(done), int64(len(l.Files)))
		if file == nil {
			continue
		}
		header := file.header
		if file.err != nil {
			gap := search.Unsearched{File: a.AuditName(file.File), Count: 1, Cause: disk.WithoutPath(file.err).Error()}
			found.Gaps = append(found.Gaps, gap)
		}
		if len(file.copies) == 0 {
			continue
		}
		found.Files++
		if found.Oldest.IsZero() || header.Created.Before(found.Oldest) {
			found.Oldest = header.Created
		}
		for _, c := range file.copies {
			if seen[c.id] {
				continue
			}
			seen[c.id] = true
			found.Messages[header.Channel]++
			if c.id >= event.FirstRowID {
				found.Rows++
			}
			holding, err := c.holding(a.Store, holds)
			if err != nil {
				return found, err
			}
			for _, id := range holding.IDs {
				found.Holds[id] = true
			}
		}
	}
	return found, nil
}
