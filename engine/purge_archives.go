package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
)

// purgeArchives takes what goes out of each archive that was searched.
func (p *purge) purgeArchives(ctx context.Context) error {
	for done := 0; len(p.archives.files) > 0; {
		files := p.archives.files
		p.caller.Progress("rewriting archives", int64(done), int64(done+len(files)))
		stale, err := p.rewrite(ctx, files[0])
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if !stale {
			p.archives.files, done = files[1:], done+1
		} else if err := p.searchAgain(ctx); err != nil {
			return err
		}
	}
	return nil
}

// rewrite takes what goes out of one archive, unless the holds are no longer those it was read under.
func (p *purge) rewrite(ctx context.Context, file archivedFile) (stale bool, err error) {
	e := p.e
	if file.err != nil {
		name, _ := e.inArchive(file.path)
		p.gap(admin.Unsearched{Channel: channelOf(file.path), File: name, Count: 1, Cause: file.err.Error()})
		return false, nil
	}
	var going audit.Ranges
	for id := range file.ids.All() {
		if v := p.verdicts[id]; v != nil && v.goes() && (v.gone || !v.stored || p.preview) {
			going.Add(id)
		}
	}
	if len(going) == 0 {
		return false, nil
	}
	if !p.preview {
		detail := p.batchDetail()
		detail["reason"], detail["file"] = audit.Text(byPurge), audit.Text(e.archiveName(file.path))
		stale, err := e.destroyCopies(ctx, p.archives.holds, about(entry(p.caller, audit.ArchiveDelete, e.knownChannel(file.channel), detail), going), func() error {
			crash.At("purge.archive")
			return e.rewriteArchive(file.path, going)
		}, &event.Purged{IDs: slices.Collect(going.All())})
		if err != nil {
			return false, fmt.Errorf("archive %s: %w", e.archiveName(file.path), withoutPath(err))
		} else if stale {
			return true, nil
		}
	}
	p.result.ArchivesRewritten++
	for id := range going.All() {
		p.verdicts[id].group.Archived++
		p.verdicts[id].gone = !p.preview
	}
	return false, nil
}
