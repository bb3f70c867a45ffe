package place

import (
	"context"

	"ebb/archive"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/event"
)

// Ebb never changes a misplaced archive, which may be another project's. It does not take it for nothing, either.
const (
	whyMisplaced  = "an archive lies in the archive folder at a depth, or under a name, at which Ebb does not search it"
	hintMisplaced = "remove it, or move it into its channel's folder under a name that ends in " + archive.Extension
)

// FindMisplaced adds to the listing's problems each archive that is in the store and not among its files.
func (l *Listing) FindMisplaced(ctx context.Context, p *project.Settings) {
	if p.Archive != nil && l.Err == nil {
		l.misplaced, l.Err = archive.FindMisplaced(ctx, p.ArchiveStore(), p.ArchiveKeys())
	}
}

func (p *Purge) reportMisplaced(l Listing) {
	for _, file := range l.misplaced {
		if p.mayReach(event.ArchiveListed{Channel: file.Header.Channel}) {
			gap := search.Unsearched{Channel: file.Header.Channel, File: file.Name, Count: 1, Cause: whyMisplaced + "; " + hintMisplaced}
			p.archiveGap(gap, whyMisplaced) // its name may be an identifier
			p.Await("archives that are misplaced")
		}
	}
}
